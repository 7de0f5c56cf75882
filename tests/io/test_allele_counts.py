"""Tests of the conversion between allele indices and allele counts."""

from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from amdr_dask.io.allele_counts import convert_counts_to_call_genotype, count_alternate_alleles

CALL_GENOTYPES = st.sampled_from([(0, 1), (-1, 1), (-2, 3)]).flatmap(
    lambda bounds: arrays("i1", (3, 5, 2), elements=st.integers(*bounds))
)


def compute_reference_count(first_allele, second_allele):
    if second_allele == -2:  # Haploid.
        second_allele = first_allele
    return -1 if min(first_allele, second_allele) < 0 else (first_allele > 0) + (second_allele > 0)


@given(CALL_GENOTYPES)
def test_count_alternate_alleles__matches_reference(call_genotype):
    expected = [
        [compute_reference_count(*alleles) for alleles in row] for row in call_genotype.tolist()
    ]
    assert count_alternate_alleles(call_genotype).tolist() == expected


@given(arrays("i1", (3, 5), elements=st.integers(-1, 2)))
def test_convert_counts_to_call_genotype__round_trip(genotypes):
    call_genotype = convert_counts_to_call_genotype(genotypes)
    assert count_alternate_alleles(call_genotype).tolist() == genotypes.tolist()
