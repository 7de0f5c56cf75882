"""Tests of the alignment of target genotypes to a model's alleles."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.io.variants.alignment import align_variants
from amdr_dask.io.variants.allele_labels import USABLE_OUTCOMES
from tests.io.studies import GENOTYPE_WRITERS, ExampleStudy, load_store, write_bed

SAMPLE_COUNT = 100
# Genotype vectors, named by the frequency of the counted allele.
MINOR = np.repeat([0, 1, 2, -1], [70, 24, 3, 3])
MAJOR = np.where(MINOR < 0, -1, 2 - MINOR)
RARE = np.repeat([0, 1], [98, 2])
BALANCED = np.repeat([0, 1, 2, -1], [25, 50, 24, 1])
ZEROS, TWOS = np.zeros(SAMPLE_COUNT, int), np.full(SAMPLE_COUNT, 2)
STRAND_FLIP = ("A G", 0.15, "T C", MINOR)
SAME_STRAND = ("A G", 0.15, "A G", MINOR)


def build_variant_table(allele_pairs):
    table = pd.DataFrame([pair.split() for pair in allele_pairs], columns=["allele_0", "allele_1"])
    return table.assign(id=[f"rs{index}" for index in table.index], chrom="1", pos=table.index + 1)


def compute_alignment(directory, variants):
    """Align `variants`: tuples (model alleles, model frequency, target alleles, genotypes)."""
    model_alleles, frequencies, target_alleles, genotypes = zip(*variants, strict=True)
    sample_indices = np.arange(SAMPLE_COUNT)
    study = ExampleStudy(
        np.array(genotypes),
        sample_indices % 2,
        [f"sample{index}" for index in sample_indices],
        build_variant_table(target_alleles),
    )
    store = load_store(write_bed(study, directory), directory)
    model_variants = build_variant_table(model_alleles).replace("0", "")
    return align_variants(model_variants.assign(frequency=frequencies), store, sample_indices)


@pytest.mark.parametrize(
    ("variants", "expected_outcome", "expected_genotypes"),
    [
        ([("A G", 0.15, "A G", MINOR)], "matched", MINOR),
        ([("A G", 0.15, "A G", MAJOR)], "matched", MAJOR),
        ([("A G", 0.15, "G A", MAJOR)], "swapped", MINOR),
        ([STRAND_FLIP], "strand", MINOR),
        ([("A G", 0.15, "C T", MAJOR)], "strand_swapped", MINOR),
        ([("A G", 0.15, "A C", MINOR)], "mismatch", None),
        ([("A AT", 0.15, "AT A", MAJOR)], "swapped", MINOR),
        ([("A G", 0.15, "A C,G", MINOR)], "matched", MINOR),
        ([("A C,G", 0.15, "C A,G", MINOR)], "mismatch", None),
        # Palindromic variants.
        ([("A T", 0.5, "A T", BALANCED), SAME_STRAND], "matched", BALANCED),
        ([("C G", 0.15, "G C", MAJOR)], "swapped", MINOR),
        ([("A T", 0.15, "A T", MAJOR), SAME_STRAND], "ambiguous", None),
        ([("A T", 0.15, "A T", MAJOR), SAME_STRAND, STRAND_FLIP], "ambiguous", None),
        ([("A T", 0.15, "A T", MAJOR), STRAND_FLIP], "strand_swapped", MINOR),
        ([("A T", 0.15, "T A", MINOR), STRAND_FLIP], "strand", MINOR),
        ([("A T", 0.15, "A T", MINOR), STRAND_FLIP], "ambiguous", None),
        ([("A T", 0.01, "A T", RARE), STRAND_FLIP], "matched", RARE),
        ([("A T", 0.5, "A T", BALANCED), STRAND_FLIP], "ambiguous", None),
        # The target is monomorphic, and its second allele is unspecified.
        ([("A G", 0.15, "A 0", ZEROS)], "matched", ZEROS),
        ([("A G", 0.15, "G 0", ZEROS)], "swapped", TWOS),
        ([("A G", 0.15, "T 0", ZEROS)], "strand", ZEROS),
        # Count tables have no allele labels.
        ([("0 0", 0.5, "0 0", BALANCED)], "matched", BALANCED),
        ([("0 0", 0.15, "G A", MAJOR)], "ambiguous", None),
        ([("0 0", 0.01, "G A", 2 - RARE)], "swapped", RARE),
        ([("A G", 0.15, "0 0", MINOR)], "matched", MINOR),
        ([("A G", 0.5, "0 0", BALANCED)], "ambiguous", None),
    ],
)
def test_align_variants__allele_orientation(
    variants, expected_outcome, expected_genotypes, tmp_path
):
    alignment = compute_alignment(tmp_path, variants)
    assert alignment.outcomes[0] == expected_outcome
    assert (alignment.outcomes[0] in USABLE_OUTCOMES) == (expected_genotypes is not None)
    if expected_genotypes is None:
        expected_genotypes = np.full(SAMPLE_COUNT, -1)
    assert alignment.genotypes[0].tolist() == expected_genotypes.tolist()


def test_align_variants__matches_by_id_then_position(study, store, info_log):
    model_variants = study.variants.iloc[[5, 2, 7, 3]].assign(
        frequency=0.5, id=["rs6", "renamed", "absent", "rs4"], pos=[0, 3000, 2, 4000]
    )
    alignment = align_variants(model_variants, store, np.array([0, 9]))
    assert alignment.outcomes.tolist() == ["matched", "matched", "absent", "matched"]
    assert alignment.genotypes[[0, 1, 3]].tolist() == study.genotypes[[5, 2, 3]][:, [0, 9]].tolist()
    assert alignment.genotypes[2].tolist() == [-1, -1]
    assert "3 matched, 1 absent" in info_log.text


@pytest.mark.parametrize("genotype_format", ["plink1", "letters", "raw"])
def test_align_variants__recovers_training_genotypes(genotype_format, study, tmp_path):
    frequencies = np.ma.masked_less(study.genotypes, 0).mean(axis=1).data / 2
    store = load_store(GENOTYPE_WRITERS[genotype_format](study, tmp_path), tmp_path)
    model_variants = study.variants.assign(frequency=frequencies)
    alignment = align_variants(model_variants, store, np.arange(store.sample_count))
    assert set(alignment.outcomes) == {"matched", "swapped"}
    assert alignment.genotypes.tolist() == study.genotypes.tolist()
