"""The options of `amdr simulate`. Each field is the flag of the same name."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

from amdr_dask.errors import InputError
from amdr_dask.settings.flags import build_value_error, declare_flag, format_flag_name, get_flags
from amdr_dask.settings.limits import MAX_ORDER, MAX_SAMPLES, MAX_VARIANTS

# truth.json, and therefore the fingerprint of a simulated store, distinguishes 2 from 2.0.
_declare_flag = partial(declare_flag, commands=("simulate",), preserves_integers=True)

_NON_BINARY_TRAITS = ("quantitative", "survival")
_TRAIT_SPECIFIC_FLAGS: dict[str, tuple[tuple[str, ...], str | None]] = {
    "cases": (("binary",), "--samples"),
    "controls": (("binary",), "--samples"),
    "prevalence": (("binary",), None),
    "odds_ratio": (("binary",), "--effect-size"),
    "ancestry_odds_ratio": (("binary",), "--ancestry-effect-size"),
    "samples": (_NON_BINARY_TRAITS, "--cases and --controls"),
    "effect_size": (_NON_BINARY_TRAITS, "--odds-ratio"),
    "ancestry_effect_size": (_NON_BINARY_TRAITS, "--ancestry-odds-ratio"),
    "censoring": (("survival",), None),
}
"""For each flag, the values of --trait that accept it, and its equivalent for the other values."""


@dataclass(frozen=True)
class SimulationOptions:
    """The size, genetic model and file format of a simulated study.

    The constructor converts each value to the type of its field, and validates it.
    """

    trait: str = _declare_flag(
        "binary", "Type of the phenotype.", choices=("binary", *_NON_BINARY_TRAITS)
    )
    cases: int = _declare_flag(400, "Number of cases.", bounds=(1, MAX_SAMPLES - 1))
    controls: int = _declare_flag(400, "Number of controls.", bounds=(1, MAX_SAMPLES - 1))
    samples: int = _declare_flag(
        800, "Number of samples of a quantitative or survival trait.", bounds=(2, MAX_SAMPLES)
    )
    censoring: float = _declare_flag(
        0.3, "Fraction of the samples whose survival time is censored.", bounds=(0, 0.99)
    )
    variants: int = _declare_flag(
        20, "Number of variants, including the causal variants.", bounds=(1, MAX_VARIANTS)
    )
    model: str = _declare_flag(
        "pure",
        "A two-locus model (1 to 6), a random pure model (pure), or no interaction (null).",
        choices=("1", "2", "3", "4", "5", "6", "pure", "null"),
        alternative_type=int,
    )
    scenario: str = _declare_flag(
        "single",
        "One interaction (single), two that each affect a fraction of the samples "
        "(heterogeneous), or two that both affect all samples (additive).",
        choices=("single", "heterogeneous", "additive"),
    )
    mixture: float = _declare_flag(
        0.5, "Mixture weight of the first interaction under heterogeneity.", bounds=(0, 1)
    )
    order: int = _declare_flag(
        2, "Number of variants in each interaction of a pure model.", bounds=(1, MAX_ORDER)
    )
    heritability: float = _declare_flag(
        0.1,
        "Heritability of each interaction: its fraction of the variance of the trait, or of the "
        "log survival time. For a binary trait, only of a pure model.",
        bounds=(0.0001, 0.95),
    )
    prevalence: float | None = _declare_flag(
        None,
        "Prevalence of a pure model (random by default) or of the null model (0.1 by default).",
        bounds=(0.001, 0.999),
    )
    causal_maf: float = _declare_flag(
        0.25, "Minor allele frequency of a pure model's variants.", bounds=(0.01, 0.5)
    )
    maf: tuple[float, ...] = _declare_flag(
        (0.05, 0.5), "Minimum and maximum minor allele frequency of the other variants."
    )
    main_effects: int = _declare_flag(
        0, "Number of variants with an additive main effect.", bounds=(0, 1000)
    )
    odds_ratio: float = _declare_flag(
        1.3, "Odds ratio per minor allele of a main effect.", bounds=(0.05, 20)
    )
    effect_size: float = _declare_flag(
        0.2,
        "Main effect per minor allele: in residual standard deviations of a quantitative trait, "
        "or the log hazard ratio.",
        bounds=(-3, 3),
    )
    missing: float = _declare_flag(
        0.0, "Fraction of genotypes that are missing at random.", bounds=(0, 0.99)
    )
    linked: int = _declare_flag(
        1, "Number of variants per linkage disequilibrium (LD) block.", bounds=(1, 1000)
    )
    linkage: float = _declare_flag(
        0.9, "Correlation of adjacent variants in an LD block.", bounds=(0, 1)
    )
    ancestries: tuple[float, ...] = _declare_flag(
        (), "Proportions of two ancestry groups in the population, such as 43,57."
    )
    admixture: bool = _declare_flag(
        False, "Assign each sample a uniformly distributed proportion of two ancestries."
    )
    fst: float = _declare_flag(
        0.1,
        "Fixation index: the drift of each ancestry's allele frequencies.",
        bounds=(0.0001, 0.9),
    )
    ancestry_odds_ratio: float = _declare_flag(
        3.0, "Odds ratio of disease for ancestry B relative to ancestry A.", bounds=(0.05, 20)
    )
    ancestry_effect_size: float = _declare_flag(
        0.5,
        "Effect of ancestry B relative to ancestry A, in the units of --effect-size.",
        bounds=(-3, 3),
    )
    format: str = _declare_flag("plink", "File format.", choices=("plink", "zarr", "table"))
    seed: int = _declare_flag(0, "Seed of the random number generator.", bounds=(0, 2**63))
    force: bool = _declare_flag(False, "Overwrite an existing study in the output directory.")

    def __post_init__(self) -> None:
        for flag in get_flags(SimulationOptions):
            object.__setattr__(self, flag.name, flag.convert_value(getattr(self, flag.name)))
        self._check_constraints()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Return the options. Raise InputError if a keyword does not apply to the `trait`."""
        options = cls(**keywords)
        for name, value in keywords.items():
            if value is not None and not options._accepts_flag(name):
                traits, equivalent = _TRAIT_SPECIFIC_FLAGS[name]
                remedy = f"Replace it with {equivalent}" if equivalent else "Remove it"
                raise InputError(
                    f"{format_flag_name(name)} {value} does not apply to --trait {options.trait}. "
                    f"{remedy}, or specify --trait {' or '.join(traits)}."
                )
        return options

    def build_settings(self) -> dict[str, Any]:
        """Return the keywords that reproduce the study, as JSON types. Binary omits `trait`."""
        omitted_names = ("force", "trait") if self.is_binary else ("force",)
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if name not in omitted_names and self._accepts_flag(name)
        }

    @property
    def is_binary(self) -> bool:
        return self.trait == "binary"

    @property
    def sample_count(self) -> int:
        return self.cases + self.controls if self.is_binary else self.samples

    @property
    def total_heritability(self) -> float:
        """The fraction of a non-binary trait's variance that is due to all interactions."""
        interactions_per_sample = self.interaction_count
        if self.scenario == "heterogeneous":
            interactions_per_sample //= 2
        return self.heritability * interactions_per_sample

    @property
    def interaction_count(self) -> int:
        if self.model == "null":
            return 0
        return 1 if self.scenario == "single" else 2

    @property
    def ld_block_count(self) -> int:
        """The number of LD blocks. Only the first variant of a block can be causal."""
        return -(-self.variants // self.linked)

    @property
    def has_population_structure(self) -> bool:
        return self.admixture or bool(self.ancestries)

    def _accepts_flag(self, name: str) -> bool:
        return name not in _TRAIT_SPECIFIC_FLAGS or self.trait in _TRAIT_SPECIFIC_FLAGS[name][0]

    def _check_constraints(self) -> None:
        """Raise InputError for the first violated constraint that no single `Flag` expresses."""
        is_two_locus_model = self.model.isdigit()
        causal_count = self.interaction_count * self.order + self.main_effects
        for name, is_valid, requirement in (
            (
                "cases",
                self.sample_count <= MAX_SAMPLES,
                f"at most {MAX_SAMPLES:,} minus --controls",
            ),
            (
                "maf",
                len(self.maf) == 2 and 0 < self.maf[0] <= self.maf[1] <= 0.5,
                "a minimum and a maximum frequency in (0, 0.5], such as 0.05,0.5",
            ),
            (
                "ancestries",
                not self.ancestries
                or (len(self.ancestries) == 2 and min(self.ancestries) > 0 and not self.admixture),
                "two positive proportions, such as 43,57, and omitted with --admixture",
            ),
            (
                "order",
                not is_two_locus_model or self.order == 2,
                f"2 for --model {self.model} (--model pure supports other orders)",
            ),
            (
                "prevalence",
                not (self.is_binary and is_two_locus_model) or self.prevalence is None,
                "omitted unless --model is pure or null",
            ),
            (
                "heritability",
                self.is_binary or self.total_heritability < 1,
                "less than 0.5 for each of the two interactions of --scenario additive",
            ),
            (
                "variants",
                self.ld_block_count >= causal_count,
                f"at least {(causal_count - 1) * self.linked + 1}, "
                f"for {causal_count} causal variants in separate LD blocks",
            ),
        ):
            if not is_valid:
                raise build_value_error(name, getattr(self, name), requirement)
