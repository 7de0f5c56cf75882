"""The screening margin bounds the error of `approximate_neg_log_p`."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.search.candidate_reducer import CandidateReducer
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.null_models.exact_test import compute_exact_p_values
from amdr_dask.stats.null_models.factory import fit_null_model
from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.tables import Statistic, compute_association_statistics
from tests.random_data import generate_contingency_table


def create_reducer(table, order, statistic):
    case_status = np.repeat(np.int8([0, 1]), table.sum((0, 1)))
    null_model = fit_null_model(Phenotype.from_case_status(case_status), pd.DataFrame())
    return CandidateReducer(
        null_model=null_model,
        order=order,
        combination_count=10**9,
        statistic=statistic,
        fdr=0.05,
        top_row_count=0,
        training_set_count=1,
        policy=AnalysisOptions().policy,
        uses_permutation_p_values=False,
    )


@pytest.mark.parametrize("statistic", Statistic)
@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_candidate_reducer__scan_margin_bounds_exact_p_values(order, statistic):
    rng, checked_count = np.random.default_rng(order), 0
    table_count = (600 if statistic is Statistic.CHI_SQUARE else 200) // order**2
    for _ in range(table_count):
        sample_count, case_fraction = rng.choice([60, 300, 3000]), rng.choice([0.5, 0.1, 0.03, 0.8])
        variance = sample_count * case_fraction * (1 - case_fraction)
        effect_size = rng.uniform(3, 10) / np.sqrt(variance)
        frequency_range = 0.005, rng.choice([0.05, 0.5])
        table = generate_contingency_table(
            rng, order, sample_count, case_fraction, effect_size, 1, frequency_range
        )
        statistics = compute_association_statistics(table[None], statistic.selection_penalty_weight)
        (estimate,) = statistics.approximate_neg_log_p
        if estimate < 60:
            (p_value,) = compute_exact_p_values(table[None], statistic)
            assert (
                -np.log(p_value) < estimate + create_reducer(table, order, statistic)._scan_margin
            )
            checked_count += 1
    assert checked_count > table_count / 2
