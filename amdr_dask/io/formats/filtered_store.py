"""The source of a filtered import: selected samples and variants of an existing store."""

from dataclasses import dataclass

import pandas as pd

from amdr_dask.array_types import Int64Array
from amdr_dask.io.import_job import GenotypeData, ImportTarget
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.samples.stored_phenotypes import add_phenotype_columns
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.ranges import split_by_chunk


@dataclass(frozen=True, eq=False)
class FilteredStoreSource:
    """The `GenotypeSource` for `samples` and ascending `variant_indices` of `store`.

    The phenotype, covariates and factors of `samples` become sample columns of the new store.
    `fingerprint` must cover both the unfiltered input and the filter options.
    """

    origin: str
    fingerprint: str
    store: GenotypeStore
    samples: SampleTable
    variant_indices: Int64Array

    store_url = None

    def _build_sample_columns(self) -> pd.DataFrame:
        samples = self.samples
        columns = self.store.sample_columns.iloc[samples.store_indices].reset_index(drop=True)
        for name, values in (*samples.covariates.items(), *samples.factors.items()):
            columns[name] = values.astype(str).where(values.notna(), "")
        if not samples.phenotype_name:
            return columns
        return add_phenotype_columns(
            columns, samples.phenotype, samples.phenotype_name, samples.time_name
        )

    def start_import(self, target: ImportTarget) -> None:
        store, sample_indices = self.store, self.samples.store_indices
        genotype_blocks = (
            store.read_genotypes(chunk_indices, sample_indices)
            for chunk_indices in split_by_chunk(self.variant_indices, store.chunk_size)
        )
        data = GenotypeData(
            samples=store.samples.iloc[sample_indices].reset_index(drop=True),
            sample_columns=self._build_sample_columns(),
            variants=store.variants.iloc[self.variant_indices].reset_index(drop=True),
            genotype_blocks=genotype_blocks,
            notes=store.provenance.get("notes", []),
            warnings=store.provenance.get("warnings", []),
        )
        target.write_store(data)
