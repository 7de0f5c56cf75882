"""The Hardy-Weinberg exact test, against integer arithmetic and PLINK 2."""

from dataclasses import replace
from itertools import product
from math import factorial

import numpy as np
import pandas as pd

from amdr_dask.stats.population.hardy_weinberg import compute_hardy_weinberg_p_values
from tests.io import studies


def compute_reference_p_value(first_count, heterozygote_count, second_count):
    total = first_count + heterozygote_count + second_count
    weights = {
        shift: factorial(total)
        * 2 ** (heterozygote_count - 2 * shift)
        // factorial(first_count + shift)
        // factorial(heterozygote_count - 2 * shift)
        // factorial(second_count + shift)
        for shift in range(-min(first_count, second_count), heterozygote_count // 2 + 1)
    }
    tail_weights = [weight for weight in weights.values() if weight <= weights[0]]
    return sum(tail_weights) / sum(weights.values())


def test_compute_hardy_weinberg_p_values__matches_integer_arithmetic():
    counts = [*product(range(13), repeat=3), (500, 0, 500), (0, 900, 0), (400, 1010, 590)]
    expected = [compute_reference_p_value(*row) for row in counts]
    np.testing.assert_allclose(compute_hardy_weinberg_p_values(np.array(counts)), expected, 1e-9)


def test_compute_hardy_weinberg_p_values__large_and_empty_input():
    counts = np.array([[125_000, 250_000, 125_000], [125_500, 249_000, 125_500]], np.int32)
    np.testing.assert_allclose(compute_hardy_weinberg_p_values(counts), [1, 0.00468], 0.01)
    assert compute_hardy_weinberg_p_values(counts[:0]).shape == (0,)


def test_compute_hardy_weinberg_p_values__matches_plink2(tmp_path):
    study = studies.create_study(500, 60)
    genotypes = study.genotypes.copy()
    for variant_index, row in enumerate(genotypes):
        row[: 4 * variant_index][row[: 4 * variant_index] == 1] = 0
    vcf_path = studies.write_vcf(replace(study, genotypes=genotypes), tmp_path)
    studies.run_tool("plink2", "--vcf", vcf_path, "--hardy", "--out", tmp_path / "plink")
    counts = (genotypes[..., None] == [0, 1, 2]).sum(1)
    expected = pd.read_table(tmp_path / "plink.hardy")["P"]
    np.testing.assert_allclose(compute_hardy_weinberg_p_values(counts), expected, 1e-5)
