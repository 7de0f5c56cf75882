"""`python -m amdr_dask` is the `amdr` command."""

from amdr_dask.cli import main

if __name__ == "__main__":
    main()
