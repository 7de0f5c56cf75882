# The image of the scheduler and the workers. From the root of the checkout:
#   docker build -f cluster_configs/Dockerfile -t amdr-dask .
# PYTHON must be the minor version that runs `amdr`, as Dask sends pickled objects.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

# Only the package is copied, so that study data in the checkout is excluded from the image.
COPY pyproject.toml README.md LICENSE /src/
COPY amdr_dask /src/amdr_dask
RUN pip install --no-cache-dir "/src[s3]" && useradd --create-home --uid 1000 amdr

USER 1000
WORKDIR /home/amdr
