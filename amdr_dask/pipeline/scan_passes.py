"""Groups training sets into passes over the genotypes, so that one count serves several."""

from dataclasses import dataclass

import numpy as np

from amdr_dask.array_types import BoolArray, Int64Array
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.sample_encoding import SampleEncoding


@dataclass(frozen=True)
class TrainingSet:
    """The full data, which has `index` 0, or the complement of fold `index`."""

    index: int
    null_model: NullModel
    selected_variants: Int64Array | None = None
    """The variants that ReliefF selected."""

    @property
    def name(self) -> str:
        """The training set's part of a phase name."""
        return f"fold-{self.index}" if self.index else "all"

    @property
    def mask(self) -> BoolArray:
        """The training samples."""
        return self.null_model.training_mask

    @property
    def stratified_model(self) -> StratifiedNullModel:
        """`null_model`, for the steps that require a binary phenotype."""
        assert isinstance(self.null_model, StratifiedNullModel)
        return self.null_model

    def format_title(self, title: str) -> str:
        """Return the `title` of a phase, with the name of a fold appended."""
        return f"{title}, {self.name}" if self.index else title

    def get_search_space(self, study: StudyData, order: int) -> SearchSpace:
        """Return the combinations of `order` that this training set searches."""
        if order > 1 and self.selected_variants is not None:
            return SearchSpace((self.selected_variants,))
        return study.get_search_space(order)


@dataclass(frozen=True)
class ScanPass:
    """Training sets whose tables are counted together. The first contains all the others."""

    training_sets: list[TrainingSet]
    encoding: SampleEncoding
    """That of the first training set."""

    def create_request(self, study: StudyData, order: int) -> SearchRequest:
        """Return the request for the combinations of `order`."""
        first, *others = self.training_sets
        return SearchRequest(
            study.genotypes,
            first.get_search_space(study, order),
            order,
            self.encoding,
            np.array([~training_set.mask for training_set in others]) if others else None,
        )


def plan_scan_passes(
    training_sets: list[TrainingSet], encodings: list[SampleEncoding] | None = None
) -> list[ScanPass]:
    """Return one pass if all training sets have the same groups and variants; else one each.

    `encodings` defaults to those of the training sets' null models.
    """
    encodings = encodings or [each.null_model.get_sample_encoding() for each in training_sets]
    full_encoding = encodings[0]
    if training_sets[0].selected_variants is None and all(
        encoding.residual_weights is None
        and encoding.stratum_count == full_encoding.stratum_count
        and np.array_equal(encoding.strata[each.mask], full_encoding.strata[each.mask])
        for each, encoding in zip(training_sets, encodings, strict=True)
    ):
        return [ScanPass(training_sets, full_encoding)]
    return [
        ScanPass([each], encoding) for each, encoding in zip(training_sets, encodings, strict=True)
    ]
