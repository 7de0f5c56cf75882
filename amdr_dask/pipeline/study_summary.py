"""The part of every search's result that describes the study: sizes, filters and inflation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from amdr_dask.array_types import Float64Array
from amdr_dask.pipeline.study import StudyData
from amdr_dask.results.result import Result, add_dropped_records
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

MAX_QQ_POINTS = 600


def summarize_phenotype(phenotype: Phenotype) -> dict[str, Any]:
    """Return the type and the sample counts of `phenotype`, which has no missing values."""
    summary = {"phenotype_type": phenotype.type.value, "samples": len(phenotype)}
    if phenotype.type is PhenotypeType.QUANTITATIVE:
        return summary | {"transform": "rank" if phenotype.uses_rank_transform else "none"}
    event_count = int(phenotype.values.sum())
    if phenotype.type is PhenotypeType.SURVIVAL:
        return summary | {"events": event_count}
    return summary | {"cases": event_count, "controls": len(phenotype) - event_count}


def summarize_records(study: StudyData) -> Result:
    """Return a result with the numbers of samples and variants that are used and dropped."""
    summary = {
        **summarize_phenotype(study.samples.phenotype),
        "phenotype_name": study.samples.phenotype_name,
        **({"time_name": study.samples.time_name} if study.samples.time_name else {}),
        "variants": int((~study.genome_map.is_factor).sum()),
        "combinations": sum(study.combination_counts.values()),
    }
    return add_dropped_records(
        Result(summary), study.samples.dropped_samples, study.dropped_variants
    )


def summarize_study(study: StudyData, trend_statistics: Float64Array) -> Result:
    """Return the result to which an analysis adds its tables."""
    trend = trend_statistics[~study.genome_map.is_factor]
    trend = -np.sort(-trend[np.isfinite(trend)])
    result = summarize_records(study)
    summary = dict(result.summary)
    if study.samples.phenotype.is_binary:
        summary["strata"] = study.null_model.get_sample_encoding().stratum_count
    summary |= {
        "inflation": float(np.median(trend) / chdtri(1, 0.5)) if len(trend) else None,
        "settings": {"order": tuple(study.combination_counts)},
    }
    return replace(result, summary=summary, qq=_build_qq_table(trend))


def _build_qq_table(statistics: Float64Array) -> pd.DataFrame:
    """Return -log10 p at geometrically spaced ranks of the descending 1-df `statistics`."""
    ranks = np.geomspace(1, len(statistics) + 1, MAX_QQ_POINTS, endpoint=False).astype(int)
    ranks = np.unique(ranks)[: len(statistics)]
    return pd.DataFrame(
        {
            "expected": -np.log10((ranks - 0.5) / max(len(statistics), 1)),
            "observed": -np.log10(chdtrc(1, statistics[ranks - 1]).clip(1e-300)),
        }
    )
