"""The stages of `amdr predict`: select samples, align the model's variants, score and evaluate."""

import logging
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from amdr_dask.array_types import (
    MISSING_GENOTYPE,
    BoolArray,
    GenotypeMatrix,
    Int8Array,
    Int64Array,
)
from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.samples.covariates import FactorColumnError
from amdr_dask.io.samples.phenotypes import normalize_value
from amdr_dask.io.samples.selection import SampleTable, select_samples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants import frequency_checks
from amdr_dask.io.variants.alignment import ALLELE_CODING_REMEDY, align_variants
from amdr_dask.io.variants.allele_labels import USABLE_OUTCOMES, AlignmentOutcome, is_indel
from amdr_dask.io.variants.selection import find_flagged_variants
from amdr_dask.pipeline.prediction_metrics import add_prediction_metrics
from amdr_dask.results.model import Model, Variant
from amdr_dask.results.result import Result, add_dropped_records
from amdr_dask.settings import InputOptions
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.score_metrics import METRIC_LABELS

logger = logging.getLogger(__name__)

EXCLUSION_REASONS = {
    AlignmentOutcome.ABSENT: "in the model, but not in these genotypes",
    AlignmentOutcome.MISMATCH: "in the model with other alleles",
    AlignmentOutcome.AMBIGUOUS: "in the model, but which allele is which cannot be told",
}
"""The `reason` column of dropped_variants.tsv for each unusable alignment outcome."""
UNSCORED_REASON = "genotyped for under half of the model's terms"
MIN_CALL_RATE = 0.95
MIN_VARIANT_CALL_RATE = 0.9
MIN_CONTRADICTING_DISTANCE = 1.0
"""The transformed difference between the frequencies 0.26 and 0.74, or between 0 and 0.23."""
MAX_CONTRADICTING_FRACTION = 0.25
"""Another ancestry explains contradicting frequencies in up to this fraction of the variants."""


def run_prediction_pipeline(
    model: Model, store: GenotypeStore, input_options: InputOptions
) -> Result:
    """Return the scores of the selected samples, and the metrics if their phenotype is known."""
    samples = _select_scored_samples(model, store, input_options)
    flagged_masks = find_flagged_variants(store.variants, input_options)
    exclusion_mask = np.logical_or.reduce(list(flagged_masks.values()))
    allele_coding = input_options.allele_coding
    genotypes, outcomes = _read_model_genotypes(
        model, store, samples, exclusion_mask, allele_coding
    )
    reasons = _find_exclusion_reasons(model, outcomes, store.variants, flagged_masks)
    _check_scorable_terms(model, outcomes, store.origin)
    call_rate = _check_genotype_counts(model, genotypes, store.origin, allele_coding)
    is_scored = _find_scorable_samples(model, genotypes, store.origin)
    scores = np.where(is_scored, model.score(genotypes), np.nan)
    variant_ids = pd.Series([variant.id for variant in model.variants], dtype=object)
    summary = {
        "method": model.method,
        "phenotype_type": str(model.phenotype_type),
        "terms": len(model.terms),
        "cutoff": model.cutoff,
        "people": int(is_scored.sum()),
        "unscored": int((~is_scored).sum()),
        "call_rate": call_rate,
        "predicted_cases": int((scores >= model.cutoff).sum()),
        "input_variants": store.variant_count,
        "model_variants": len(variant_ids),
        "variants": int(outcomes.isin(USABLE_OUTCOMES).sum()),
        "alignment": {outcome: ids.tolist() for outcome, ids in variant_ids.groupby(outcomes)},
    }
    risk_scores = pd.DataFrame({"sample_id": samples.ids, "score": scores})
    if model.phenotype_type != PhenotypeType.BINARY:
        del summary["cutoff"], summary["predicted_cases"]
    if model.phenotype_type == PhenotypeType.QUANTITATIVE:
        risk_scores["predicted"] = model.predict_values(scores)
    if samples.time_name:
        summary["time_name"] = samples.time_name
    result = Result(summary, risk_scores=risk_scores)
    result = add_prediction_metrics(result, model, samples, scores)
    unscored = pd.DataFrame({"sample_id": samples.ids[~is_scored], "reason": UNSCORED_REASON})
    dropped_samples = pd.concat([samples.dropped_samples, unscored], ignore_index=True)
    dropped_variants = pd.DataFrame({"variant": variant_ids, "reason": reasons}).dropna()
    return add_dropped_records(result, dropped_samples, dropped_variants)


def _select_scored_samples(
    model: Model, store: GenotypeStore, input_options: InputOptions
) -> SampleTable:
    if input_options.covar and not input_options.factors:
        metric = METRIC_LABELS[model.phenotype_type]
        logger.warning(
            f"--covar is ignored: the model has no factor, and {metric} is not adjusted."
        )
        input_options = replace(input_options, covar=None)
    try:
        return select_samples(
            store, input_options, require_phenotype=False, preferred_type=model.phenotype_type
        )
    except FactorColumnError as error:
        raise InputError(
            f"The model requires the factors {format_examples(input_options.factors)}, as columns "
            f"of --covar, --pheno or the genotype table.\n{error}"
        ) from error


def _read_model_genotypes(
    model: Model,
    store: GenotypeStore,
    samples: SampleTable,
    exclusion_mask: BoolArray,
    allele_coding: str,
) -> tuple[GenotypeMatrix, pd.Series]:
    """Return the genotypes of `model.variants` in the model's coding, and alignment outcomes."""
    genotypes = np.empty((len(model.variants), len(samples.ids)), np.int8)
    outcomes = np.full(len(model.variants), AlignmentOutcome.MATCHED.value, object)
    genetic_indices = [i for i, variant in enumerate(model.variants) if not variant.levels]
    if genetic_indices:
        model_variants = pd.DataFrame(asdict(model.variants[i]) for i in genetic_indices)
        alignment = align_variants(
            model_variants, store, samples.store_indices, exclusion_mask, allele_coding
        )
        genotypes[genetic_indices] = alignment.genotypes
        outcomes[genetic_indices] = alignment.outcomes
    factor_indices = [i for i, variant in enumerate(model.variants) if variant.levels]
    for i, (_, column) in zip(factor_indices, samples.factors.items(), strict=True):
        genotypes[i] = _encode_factor_levels(model.variants[i], column)
    return genotypes, pd.Series(outcomes, dtype=object)


def _find_exclusion_reasons(
    model: Model,
    outcomes: pd.Series,
    target_variants: pd.DataFrame,
    flagged_masks: dict[str, BoolArray],
) -> pd.Series:
    """Return why each model variant is unusable, or NaN. `flagged_masks` are by reason."""
    reasons = outcomes.map(EXCLUSION_REASONS).astype(object)
    absent_variants = {
        i: model.variants[i] for i in np.flatnonzero(outcomes == AlignmentOutcome.ABSENT)
    }
    if not absent_variants:
        return reasons
    for reason, mask in flagged_masks.items():
        flagged = target_variants[mask]
        ids = set(flagged["source_id"]) - {""}
        sites = set(zip(flagged["chrom"], flagged["pos"], strict=True))
        flagged_ids = {
            i: variant.id
            for i, variant in absent_variants.items()
            if {variant.id, variant.source_id} & ids
            or (variant.pos > 0 and (variant.chrom, variant.pos) in sites)
        }
        if flagged_ids:
            reasons[list(flagged_ids)] = reason
            logger.warning(
                f"Model variants excluded ({reason}): {format_examples(flagged_ids.values())}"
            )
    return reasons


def _encode_factor_levels(factor: Variant, column: pd.Series) -> Int8Array:
    """Return the index in `factor.levels` of each value of the categorical `column`.

    Levels are matched by name, because a level that is absent from `column` shifts its codes.
    """
    level_indices = {normalize_value(level): i for i, level in enumerate(factor.levels)}
    categories = column.cat.categories
    unknown_levels = [level for level in categories if normalize_value(level) not in level_indices]
    if unknown_levels:
        raise InputError(
            f"The factor {factor.id!r} has the level {format_examples(unknown_levels)}, but the "
            f"model's levels are {format_examples(factor.levels)}. Use those, or NA for a missing "
            "value."
        )
    category_indices = [level_indices[normalize_value(level)] for level in categories]
    return np.array([*category_indices, MISSING_GENOTYPE])[column.cat.codes]


def _check_scorable_terms(model: Model, outcomes: pd.Series, origin: str) -> None:
    """Warn if a term has an unusable variant. Raise InputError if over half of the terms do.

    A term requires all of its variants, and a minority of the terms does not represent the model.
    """
    unusable_outcomes = outcomes[~outcomes.isin(USABLE_OUTCOMES)]
    if unusable_outcomes.empty:
        return
    unusable_indices = set(unusable_outcomes.index)
    unscorable_count = sum(not unusable_indices.isdisjoint(term.variants) for term in model.terms)
    details = "; ".join(
        f"{outcome}: {format_examples(model.variants[i].id for i in group.index)}"
        for outcome, group in unusable_outcomes.groupby(unusable_outcomes)
    )
    message = (
        f"Only {len(outcomes) - len(unusable_outcomes):,} of the model's {len(outcomes):,} "
        f"variants match {origin} ({details}), so {unscorable_count:,} of its "
        f"{len(model.terms):,} terms cannot be scored."
    )
    # An indel is ambiguous because of its identity, which --allele-coding does not resolve.
    if any(
        not is_indel((model.variants[i].allele_0, model.variants[i].allele_1))
        for i in np.flatnonzero(outcomes == AlignmentOutcome.AMBIGUOUS)
    ):
        remedy = (
            " Neither labels nor frequencies determine the counted allele of the ambiguous "
            f"variants. {ALLELE_CODING_REMEDY} If that differs between variants, first recode the "
            "file to match the training data."
        )
    else:
        remedy = ""
    if 2 * unscorable_count > len(model.terms):
        raise InputError(
            f"{message} Check the variant IDs, the genome build, the strand and the alleles, or "
            f"refit the model with --extract on the variants that both cohorts contain.{remedy}"
        )
    logger.warning(f"{message} Those terms add the same constant to every sample's score.{remedy}")


def _check_genotype_counts(
    model: Model, genotypes: GenotypeMatrix, origin: str, allele_coding: str
) -> float | None:
    """Check the frequencies and call rates of the usable variants; return the mean call rate."""
    counts = frequency_checks.count_genotypes(genotypes)
    indices = [
        i for i, variant in enumerate(model.variants) if not variant.levels and counts[i, :3].any()
    ]
    if not indices:
        return None
    variants, counts = [model.variants[i] for i in indices], counts[indices]
    _check_allele_frequencies(variants, counts, origin, allele_coding)
    call_rates = counts[:, :3].sum(1) / counts.sum(1)
    if call_rates.mean() < MIN_CALL_RATE or call_rates.min() < MIN_VARIANT_CALL_RATE:
        lowest_rates = (
            f"{variants[i].id} ({call_rates[i]:.1%})"
            for i in call_rates.argsort(kind="stable")
            if call_rates[i] < MIN_CALL_RATE
        )
        logger.warning(
            f"The call rate of the model's variants in {origin} is {call_rates.mean():.1%}, and "
            f"under {MIN_CALL_RATE:.0%} at {format_examples(lowest_rates)}. A term with a missing "
            "genotype adds a constant, which moves scores toward the mean and lowers "
            f"{METRIC_LABELS[model.phenotype_type]}. Impute the missing genotypes."
        )
    return float(call_rates.mean())


def _check_allele_frequencies(
    variants: list[Variant], counts: Int64Array, origin: str, allele_coding: str
) -> None:
    """Warn about aligned frequencies far from the model's. Raise InputError if they are many.

    An explicit `allele_coding` states that the coding is known, so the result is only a warning.
    """
    frequencies = np.array([variant.frequency for variant in variants])
    is_contradicting = frequency_checks.find_frequency_differences(
        frequencies, counts, MIN_CONTRADICTING_DISTANCE
    )
    if not is_contradicting.any():
        return
    target_frequencies = frequency_checks.compute_frequencies(counts)
    examples = format_examples(
        f"{variants[i].id} ({target_frequencies[i]:.2f} for {frequencies[i]:.2f})"
        for i in np.flatnonzero(is_contradicting)
    )
    message = f"The allele frequencies in {origin} contradict the model's at {examples}."
    if allele_coding == "auto" and is_contradicting.mean() > MAX_CONTRADICTING_FRACTION:
        raise InputError(
            f"{message} Check that the allele labels agree with the genotypes and that no missing "
            "call was filled in, or refit the model on samples of the same population."
        )
    logger.warning(f"{message} The cohorts may differ in ancestry.")


def _find_scorable_samples(model: Model, genotypes: GenotypeMatrix, origin: str) -> BoolArray:
    """Return which samples have all the genotypes of at least half of the terms of `model`."""
    term_counts = np.zeros(genotypes.shape[1], np.int32)
    for term in model.terms:
        term_counts += (genotypes[list(term.variants)] >= 0).all(0)
    is_scorable = 2 * term_counts >= len(model.terms)
    if not is_scorable.any():
        raise InputError(
            f"Every sample of {origin} is {UNSCORED_REASON}, so none can be scored. Impute the "
            "missing genotypes."
        )
    return is_scorable
