"""The variant table and the sgkit Dataset of a simulated study."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int8Array
from amdr_dask.simulation.study import CHROMOSOME_COUNT, SimulatedStudy

if TYPE_CHECKING:
    import xarray as xr

MAJOR_ALLELE = "G"
MINOR_ALLELE = "A"
"""The allele that the genotypes count."""
_CONTIG_IDS = np.arange(1, CHROMOSOME_COUNT + 1).astype(str)


def build_variant_table(study: SimulatedStudy) -> pd.DataFrame:
    """Return the variants of `study` in the columns of a .bim file."""
    chromosome_indices, positions = study.compute_loci()
    table = pd.DataFrame({"chrom": _CONTIG_IDS[chromosome_indices], "id": study.variant_ids})
    return table.assign(cM=0, pos=positions, allele_1=MINOR_ALLELE, allele_0=MAJOR_ALLELE)


def build_dataset(study: SimulatedStudy, call_genotype: Int8Array) -> "xr.Dataset":
    """Return `study` as an in-memory sgkit Dataset.

    `call_genotype` contains all genotypes of `study` as `[variant, sample, ploidy]`.
    """
    import xarray as xr

    chromosome_indices, positions = study.compute_loci()
    call_dimensions = ("variants", "samples", "ploidy")
    alleles = np.tile((MAJOR_ALLELE, MINOR_ALLELE), (len(positions), 1))
    dataset = xr.Dataset(
        {
            "call_genotype": (call_dimensions, call_genotype, {"mixed_ploidy": False}),
            "call_genotype_mask": (call_dimensions, call_genotype < 0),
            "contig_id": ("contigs", _CONTIG_IDS.copy()),
            "variant_contig": ("variants", chromosome_indices.astype(np.int8)),
            "variant_position": ("variants", positions.astype(np.int32)),
            "variant_id": ("variants", study.variant_ids),
            "variant_allele": (("variants", "alleles"), alleles),
            "sample_id": ("samples", study.sample_ids),
        }
    )
    for name, values in study.build_phenotype_table().items():
        dataset[f"sample_{name}"] = ("samples", values.to_numpy(copy=True))
    if study.options.has_population_structure:
        dataset["sample_ancestry"] = ("samples", study.ancestry)
    return dataset
