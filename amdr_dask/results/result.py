"""The return value of an analysis."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from amdr_dask.results.model import Model

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class Result:
    """The output of one command.

    Each attribute is named after its file in the output directory, and is None if the command
    does not produce that file. docs/outputs.md defines the columns and keys. ``str(result)`` is
    the summary that the command prints.

    Attributes
    ----------
    summary : dict
        Counts, headline metrics, settings and versions.
    interactions, main_effects : pandas.DataFrame or None
        The test results of combinations and of single variants (`scan`, `run`).
    risk_scores : pandas.DataFrame or None
        The score of each sample.
    models : pandas.DataFrame or None
        The best combination of each order (`mdr`, `wrsmdr`).
    cells : pandas.DataFrame or None
        The phenotype in each genotype cell of the top-ranked combinations.
    roc, qq, score_counts : pandas.DataFrame or None
        The data of the ROC curves, the QQ plot and the score distribution.
    dropped_samples, dropped_variants : pandas.DataFrame or None
        The excluded IDs, each with a `reason`.
    model : Model or None
        The fitted model, for `predict`.
    network : networkx.Graph or None
        The graph of the significant interactions.
    survival_curves : pandas.DataFrame or None
        Kaplan-Meier estimates for the high-risk and the low-risk cells of those combinations.
    score_groups : pandas.DataFrame or None
        The mean or the survival of the samples in each range of the score.
    exposure_effects : pandas.DataFrame or None
        With `interaction`, each reported variant's effect in each level of the exposure.
    summary_formatter : callable or None
        Computes ``str(result)``. Every command sets it; without it, `str` equals `repr`.

    Examples
    --------
    >>> import pandas as pd
    >>> from amdr_dask import Result
    >>> risk_scores = pd.DataFrame({"sample_id": ["S1", "S2"], "score": [0.0, 2.0]})
    >>> result = Result({"command": "predict", "cutoff": 1.0}, risk_scores=risk_scores)
    >>> (result.risk_scores["score"] >= result.summary["cutoff"]).tolist()
    [False, True]
    >>> result.interactions is None
    True
    """

    summary: dict[str, Any]
    interactions: pd.DataFrame | None = None
    main_effects: pd.DataFrame | None = None
    risk_scores: pd.DataFrame | None = None
    models: pd.DataFrame | None = None
    cells: pd.DataFrame | None = None
    roc: pd.DataFrame | None = None
    qq: pd.DataFrame | None = None
    score_counts: pd.DataFrame | None = None
    dropped_samples: pd.DataFrame | None = None
    dropped_variants: pd.DataFrame | None = None
    model: Model | None = None
    network: "nx.Graph | None" = None
    survival_curves: pd.DataFrame | None = None
    score_groups: pd.DataFrame | None = None
    exposure_effects: pd.DataFrame | None = None
    # Injected, because the report layer imports this layer.
    summary_formatter: "Callable[[Result], str] | None" = field(
        default=None, repr=False, compare=False, kw_only=True
    )

    def __str__(self) -> str:
        return repr(self) if self.summary_formatter is None else self.summary_formatter(self)


def add_dropped_records(
    result: Result, dropped_samples: pd.DataFrame, dropped_variants: pd.DataFrame
) -> Result:
    """Return `result` with both exclusion tables and, in its summary, their counts by `reason`."""
    # "what" and "people" belong to format version 1 of summary.json.
    exclusion_counts = [
        {"what": record_type, "reason": reason, "count": int(count)}
        for record_type, table in (("people", dropped_samples), ("variants", dropped_variants))
        for reason, count in table["reason"].value_counts(sort=False).items()
    ]
    return replace(
        result,
        summary=result.summary | {"filtered": exclusion_counts},
        dropped_samples=dropped_samples if len(dropped_samples) else None,
        dropped_variants=dropped_variants if len(dropped_variants) else None,
    )
