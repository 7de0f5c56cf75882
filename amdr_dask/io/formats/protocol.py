"""The interface that each genotype input format implements."""

from typing import Protocol

from amdr_dask.io.import_job import ImportJob, ImportTarget


class GenotypeSource(Protocol):
    """A genotype input that can be imported into a store."""

    @property
    def origin(self) -> str:
        """The name of the input in messages."""

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever the content of the input changes."""

    @property
    def store_url(self) -> str | None:
        """The URL of the input if it is a store that needs no import, and None otherwise."""

    def start_import(self, target: ImportTarget) -> ImportJob | None:
        """Validate the input and start writing it to `target`.

        A sequential format calls `target.write_store` and returns None. A partitioned format calls
        `target.initialize_store` and returns the job that writes the genotypes.
        """
