"""The outputs that `run`, `mdr` and `predict` derive from the scores and the phenotype."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.results.model import Model
from amdr_dask.results.result import Result
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.stats.survival import build_survival_curve, build_time_grid

MAX_GROUP_COUNT = 5


def add_fitted_model(
    result: Result,
    model: Model,
    samples: SampleTable,
    scores: Float64Array,
    held_out_scores: Float64Array | None = None,
) -> Result:
    """Return `result` with `model` and the tables of its `scores` in the training `samples`.

    The model receives the type of the phenotype and, if that is quantitative, its prediction line.
    """
    phenotype = samples.phenotype
    columns = {"sample_id": samples.ids}
    if phenotype.is_binary:
        columns["status"] = phenotype.case_status
    else:
        model = replace(model, cutoff=np.inf, phenotype_type=phenotype.type)
        result = replace(result, score_groups=build_score_groups(scores, phenotype))
        if phenotype.times is None:
            columns["phenotype"] = phenotype.values
            model = _fit_prediction_line(model, scores, phenotype)
        else:
            columns |= {"time": phenotype.times, "event": phenotype.values.astype(np.int8)}
    columns["score"] = scores
    if held_out_scores is not None:
        columns["score_cv"] = held_out_scores
    return replace(result, model=model, risk_scores=pd.DataFrame(columns))


def _fit_prediction_line(model: Model, scores: Float64Array, phenotype: Phenotype) -> Model:
    """Return `model` with the least-squares line from `scores` to the untransformed phenotype."""
    deviations, mean = scores - scores.mean(), phenotype.values.mean()
    slope = 0.0
    if np.ptp(scores):
        slope = float((deviations * (phenotype.values - mean)).sum() / (deviations**2).sum())
    return replace(
        model,
        transform="rank" if phenotype.uses_rank_transform else "none",
        intercept=float(mean - slope * scores.mean()),
        slope=slope,
    )


def build_score_groups(scores: Float64Array, phenotype: Phenotype) -> pd.DataFrame | None:
    """Return the mean or the Kaplan-Meier curve of each range of `scores`, without adjustment.

    Return None for fewer than `MIN_DESCRIBED_SAMPLE_COUNT` samples.
    """
    if len(scores) < MIN_DESCRIBED_SAMPLE_COUNT:
        return None
    grid = np.empty(0) if phenotype.times is None else build_time_grid(phenotype.times)
    tables = []
    for group_number, indices in enumerate(_split_by_score(scores), 1):
        group = phenotype[indices]
        columns = {
            "group": group_number,
            "score_min": scores[indices[0]],
            "score_max": scores[indices[-1]],
            "n": len(group),
        }
        if group.type is PhenotypeType.QUANTITATIVE:
            standard_error = group.values.std(ddof=1) / np.sqrt(len(group))
            columns |= {"mean": [group.values.mean()], "se": [standard_error]}
        else:
            assert group.times is not None
            columns |= build_survival_curve(group.times, group.values, grid)
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _split_by_score(scores: Float64Array) -> list[Int64Array]:
    """Return groups of indices by ascending score, as equal in size as possible.

    Scores that round to the same count stay together. Otherwise the few samples with a missing
    genotype, whose scores are fractions, would form groups of their own.
    """
    order = np.argsort(scores, kind="stable")
    boundaries = np.flatnonzero(np.diff(np.rint(scores[order]))) + 1
    boundaries = boundaries[boundaries <= len(scores) - MIN_DESCRIBED_SAMPLE_COUNT]
    starts = [0]
    for remaining_count in range(MAX_GROUP_COUNT, 1, -1):
        boundaries = boundaries[boundaries >= starts[-1] + MIN_DESCRIBED_SAMPLE_COUNT]
        if not len(boundaries):
            break
        target = starts[-1] + (len(scores) - starts[-1]) / remaining_count
        starts.append(int(boundaries[np.abs(boundaries - target).argmin()]))
    return np.split(order, starts[1:])
