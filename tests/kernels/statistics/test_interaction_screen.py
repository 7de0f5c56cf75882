"""The screen's statistics equal weighted least squares, capped by the deviance gain."""

import numpy as np
import pytest

from amdr_dask.kernels.statistics import interaction_screen as kernels
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.stratum_weights import compute_stratum_weights
from tests import interaction_reference
from tests.random_data import generate_contingency_table


def compute_table_weights(table):
    strata, case_status = np.indices((len(table), 2)).reshape(2, -1).repeat(table.sum(1).ravel(), 1)
    return compute_stratum_weights(SampleEncoding(case_status.astype(np.int8), strata))


def run_kernel(table, weights, code_to_genotype=((0, 1, 2), (0, 1, 2))):
    """Return the statistics of `table`, as a row of training set 1."""
    genotypes = np.int8([[[*codes, -1] for codes in code_to_genotype]])
    output = np.empty((5, 1))
    kernels.compute_screen_statistics(
        np.ascontiguousarray(table[None]),
        genotypes,
        np.array([0 * weights, weights]),
        False,
        np.ones(1, np.int32),
        np.zeros(2),
        output,
    )
    return output[:, 0]


@pytest.mark.parametrize("stratum_count", [1, 4])
@pytest.mark.parametrize(
    ("sample_count", "case_fraction", "frequency_range"),
    [(2000, 0.5, (0.2, 0.5)), (200, 0.3, (0.02, 0.2)), (4000, 0.03, (0.05, 0.3))],
)
def test_compute_screen_statistics__matches_weighted_least_squares(
    stratum_count, sample_count, case_fraction, frequency_range
):
    rng, capped_count = np.random.default_rng(sample_count), 0
    for effect_size in (0, 0.3, 1.5) * 4:
        table = generate_contingency_table(
            rng, 2, sample_count, case_fraction, effect_size, stratum_count, frequency_range
        )
        weights = compute_table_weights(table)
        risks = -weights[:, 0] / kernels.RESIDUAL_SCALE
        assert risks == pytest.approx(table[..., 1].sum(1) / table.sum((1, 2)), abs=1e-4)
        *expected, genotypic_df, gain_df = interaction_reference.compute_screen_statistics(
            table, risks
        )
        cap = max(
            interaction_reference.compute_deviance_gain(table, risks), kernels.MIN_CAPPED_STATISTIC
        )
        capped_count += cap < expected[2]
        actual = run_kernel(table, weights)
        # The tolerance covers the fixed-point variances, and the kernel's Newton tolerance.
        assert actual[:3] == pytest.approx(np.minimum(expected, cap), rel=2e-3, abs=5e-3)
        assert actual[3:].tolist() == [genotypic_df, gain_df]
    assert capped_count < 12


def test_compute_screen_statistics__invariant_to_genotype_codes():
    table = generate_contingency_table(np.random.default_rng(0), 2, 900, stratum_count=2)
    weights, codes = compute_table_weights(table), ([1, 2, 0], [2, 0, 1])
    recoded = table.reshape(2, 3, 3, 2)[:, codes[0]][:, :, codes[1]].reshape(table.shape)
    assert run_kernel(recoded, weights, codes) == pytest.approx(run_kernel(table, weights))


def test_compute_screen_statistics__caps_small_cell_of_unbalanced_study():
    table = np.tile(np.int32([990, 10]), (1, 9, 1))
    table[0, 8] = 0, 2
    weights = compute_table_weights(table)
    risks = -weights[:, 0] / kernels.RESIDUAL_SCALE
    assert interaction_reference.compute_screen_statistics(table, risks)[0] > 150
    assert run_kernel(table, weights)[kernels.GENOTYPIC] < 20


def test_compute_screen_statistics__empty_table_gives_zeros():
    weights = compute_table_weights(np.ones((2, 9, 2), np.int32))
    assert run_kernel(np.zeros((2, 9, 2), np.int32), weights).tolist() == [0] * 5
