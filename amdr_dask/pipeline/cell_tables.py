"""The phenotype in each genotype cell of a combination: cells.tsv and survival_curves.tsv."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int64Array
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.survival import build_survival_curve, build_time_grid
from amdr_dask.stats.tables import compute_cell_indices


@dataclass(frozen=True)
class ListedCombination:
    """A combination whose cells are written."""

    variant_indices: Int64Array
    rank: int
    cell_columns: dict[str, Any]
    """The method's own columns, by cell. `high_risk` is required."""


def build_cell_tables(
    study: StudyData, combinations: list[ListedCombination], max_order: int
) -> dict[str, Any]:
    """Return the attributes `cells` and `survival_curves` of a `Result`."""
    reader, cell_tables, curve_tables = PackedGenotypeReader(study.genotypes), [], []
    for combination in combinations:
        cells = compute_cell_indices(reader.read_genotypes(combination.variant_indices))
        cell_tables.append(_build_cell_table(study, combination, cells, max_order))
        curve_tables += _build_survival_curves(study, combination, cells)
    return {
        name: pd.concat(tables, ignore_index=True) if tables else None
        for name, tables in (("cells", cell_tables), ("survival_curves", curve_tables))
    }


def _build_cell_table(
    study: StudyData, combination: ListedCombination, sample_cells: Int64Array, max_order: int
) -> pd.DataFrame:
    variants = study.describe_variants(combination.variant_indices)
    # A factor with two levels has no third genotype, so the cells that contain None are dropped.
    cells = list(product(*((*variant.genotypes, None)[:3] for variant in variants)))
    padding = [None] * (max_order - len(variants))
    variant_ids = [*(variant.id for variant in variants), *padding]
    genotype_columns = [*zip(*cells, strict=True), *padding]
    columns = {
        "order": len(variants),
        "rank": combination.rank,
        **{f"variant_{i}": variant_id for i, variant_id in enumerate(variant_ids, 1)},
        **{f"genotype_{i}": genotypes for i, genotypes in enumerate(genotype_columns, 1)},
        **_summarize_cells(study, sample_cells, len(cells)),
        **combination.cell_columns,
    }
    return pd.DataFrame(columns)[[None not in cell for cell in cells]]


def _summarize_cells(study: StudyData, sample_cells: Int64Array, cell_count: int) -> dict[str, Any]:
    phenotype = study.samples.phenotype

    def sum_values(values: Any) -> Any:
        return np.bincount(sample_cells, values, cell_count + 1)[:-1]

    counts, sums = sum_values(None), sum_values(phenotype.values)
    if phenotype.type is PhenotypeType.BINARY:
        return {"cases": sums.astype(int), "controls": counts - sums.astype(int)}
    is_described = counts >= MIN_DESCRIBED_SAMPLE_COUNT
    if phenotype.type is PhenotypeType.SURVIVAL:
        assert isinstance(study.null_model, ResidualNullModel)
        expected_counts = sum_values(study.null_model.score_test.variances)
        expected_counts[~is_described] = np.nan
        event_counts = pd.arrays.IntegerArray(sums.astype(np.int64), ~is_described)
        return {"n": counts, "events": event_counts, "expected_events": expected_counts}
    sizes = np.where(is_described, counts, np.nan)
    means = sums / sizes
    squares = sum_values((phenotype.values - np.append(means, 0)[sample_cells]) ** 2)
    return {"n": counts, "mean": means, "se": np.sqrt(squares / (sizes - 1) / sizes)}


def _build_survival_curves(
    study: StudyData, combination: ListedCombination, sample_cells: Int64Array
) -> list[pd.DataFrame]:
    """Return the curves of the low-risk and of the high-risk cells, for a survival phenotype."""
    phenotype, curves = study.samples.phenotype, []
    if phenotype.times is None:
        return []
    grid = build_time_grid(phenotype.times)
    risk_groups = np.append(combination.cell_columns["high_risk"], -1)[sample_cells]
    for high_risk in 0, 1:
        mask = risk_groups == high_risk
        if mask.sum() >= MIN_DESCRIBED_SAMPLE_COUNT:
            estimates = build_survival_curve(phenotype.times[mask], phenotype.values[mask], grid)
            columns = {"order": len(combination.variant_indices), "rank": combination.rank}
            curves.append(pd.DataFrame({**columns, "high_risk": high_risk, **estimates}))
    return curves
