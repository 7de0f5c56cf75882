"""Helpers that create stores with specified .fam records and read their phenotypes."""

from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.studies import create_study, load_store, write_bed


def create_fam_store(directory, *records, sex=1):
    """Return a store with one sample for each "FID IID PHENOTYPE" string in `records`."""
    bed_path = write_bed(create_study(len(records)), directory)
    bed_path.with_suffix(".fam").write_text(
        "".join("{} {} 0 0 {sex} {}\n".format(*record.split(), sex=sex) for record in records)
    )
    return load_store(bed_path, directory)


def read_phenotype_by_id(store, **flags):
    """Return the phenotype of each sample that `InputOptions(**flags)` selects, by sample ID."""
    samples = select_samples(store, InputOptions(**flags))
    return dict(zip(samples.ids, samples.phenotype.case_status.tolist(), strict=True))
