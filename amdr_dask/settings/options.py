"""The options of the analysis and import commands. Each field is the flag of the same name."""

from dataclasses import dataclass
from pathlib import Path

from amdr_dask.settings.column_ranges import expand_numbered_range, split_range
from amdr_dask.settings.flags import declare_flag
from amdr_dask.settings.limits import MAX_ORDER

AMDR_COMMANDS = ("scan", "run")
SEARCH_COMMANDS = (*AMDR_COMMANDS, "mdr", "wrsmdr")
ANALYSIS_COMMANDS = (*SEARCH_COMMANDS, "predict")
FILTER_COMMANDS = (*SEARCH_COMMANDS, "import")
GENOTYPE_COMMANDS = (*ANALYSIS_COMMANDS, "import")

MAX_FOLD_COUNT = 50
COMBINATION_FLAG_NAMES = (
    *("order", "sets", "anchors", "combinations", "relieff"),
    *("statistic", "pvalues", "permutations", "as_published"),
)
"""The flags of the search for combinations, which do not apply to --interaction."""

_SINGLE_PHENOTYPE_COMMANDS = ("predict", "import")
_WRSMDR_HELP = {"wrsmdr": "Not applicable: WRSMDR requires a binary phenotype."}


@dataclass(frozen=True)
class InputOptions:
    """The sample and variant filters, and the sources of the sample metadata."""

    pheno: Path | None = declare_flag(
        None, "Table of samples with their phenotypes.", GENOTYPE_COMMANDS
    )
    pheno_name: str | None = declare_flag(
        None,
        "Name of the phenotype column, or a list of names. On the command line, a backslash "
        "escapes a comma within a name.",
        GENOTYPE_COMMANDS,
        command_help=dict.fromkeys(_SINGLE_PHENOTYPE_COMMANDS, "Name of the phenotype column."),
        is_per_phenotype=True,
    )
    pheno_type: str | None = declare_flag(
        None,
        "Type of the phenotype. By default, over 10 distinct numbers are quantitative.",
        GENOTYPE_COMMANDS,
        choices=("binary", "quantitative"),
    )
    survival_time: str | None = declare_flag(
        None,
        "Name of the column with the time to event or censoring, or one name per phenotype. The "
        "phenotype is then the event.",
        GENOTYPE_COMMANDS,
        command_help=_WRSMDR_HELP
        | dict.fromkeys(
            _SINGLE_PHENOTYPE_COMMANDS,
            "Name of the column with the time to event or censoring. The phenotype is then the "
            "event.",
        ),
        is_per_phenotype=True,
    )
    transform: str = declare_flag(
        "rank",
        "Transform of a quantitative phenotype: the rank-based inverse normal transform, or none.",
        SEARCH_COMMANDS,
        choices=("rank", "none"),
        command_help=_WRSMDR_HELP,
    )
    case: str | None = declare_flag(
        None, "Phenotype value that denotes a case.", GENOTYPE_COMMANDS, alternative_type=int
    )
    control: str | None = declare_flag(
        None, "Phenotype value that denotes a control.", GENOTYPE_COMMANDS, alternative_type=int
    )
    keep: Path | None = declare_flag(
        None, "Include only the samples listed in this file.", GENOTYPE_COMMANDS
    )
    remove: Path | None = declare_flag(
        None, "Exclude the samples listed in this file.", GENOTYPE_COMMANDS
    )
    extract: Path | None = declare_flag(
        None, "Include only the variants listed in this file.", FILTER_COMMANDS
    )
    exclude: Path | None = declare_flag(
        None, "Exclude the variants listed in this file.", FILTER_COMMANDS
    )
    chr: tuple[str, ...] = declare_flag(
        (),
        "Include only these chromosomes. An analysis excludes X, Y and MT unless they are listed.",
        FILTER_COMMANDS,
        alternative_type=int,
    )
    chr_set: int | None = declare_flag(
        None,
        "Number of autosomes, for a PLINK fileset of a species other than human.",
        GENOTYPE_COMMANDS,
        bounds=(1, 95),
    )
    keep_filtered: bool = declare_flag(
        False, "Include the variants whose FILTER field is neither PASS nor '.'.", GENOTYPE_COMMANDS
    )
    maf: float = declare_flag(
        0.0, "Minimum minor allele frequency.", FILTER_COMMANDS, bounds=(0, 0.5)
    )
    geno: float = declare_flag(
        1.0, "Maximum fraction of missing genotypes per variant.", FILTER_COMMANDS, bounds=(0, 1)
    )
    mind: float = declare_flag(
        1.0, "Maximum fraction of missing genotypes per sample.", FILTER_COMMANDS, bounds=(0, 1)
    )
    hwe: float = declare_flag(
        0.0,
        "Minimum Hardy-Weinberg exact test p-value; in controls for a binary phenotype.",
        SEARCH_COMMANDS,
        bounds=(0, 1),
    )
    king_cutoff: float | None = declare_flag(
        None,
        "Maximum KING kinship coefficient between two samples.",
        SEARCH_COMMANDS,
        bounds=(0, 0.5),
    )
    keep_duplicates: bool = declare_flag(
        False,
        "Retain samples with identical genotypes, such as twins or inbred replicates.",
        SEARCH_COMMANDS,
    )
    prune_r2: float | None = declare_flag(
        None, "Maximum r² between two nearby variants.", SEARCH_COMMANDS, bounds=(0, 1)
    )
    covar: Path | None = declare_flag(
        None, "Table of samples with their covariates.", ANALYSIS_COMMANDS
    )
    covar_name: tuple[str, ...] = declare_flag(
        (), "Names or ranges (PC1-PC10) of the covariate columns to adjust for.", FILTER_COMMANDS
    )
    cat_covar_name: tuple[str, ...] = declare_flag(
        (),
        "Names or ranges of covariate columns that are categorical whatever their values.",
        FILTER_COMMANDS,
    )
    condition: tuple[str, ...] | Path = declare_flag(
        (), "IDs of variants to adjust for, or a file that lists them.", SEARCH_COMMANDS
    )
    interaction: str | None = declare_flag(
        None,
        "Name of an exposure column. Test each variant against it, instead of combinations.",
        ("scan",),
    )
    pcs: int = declare_flag(
        0,
        "Number of genotype principal components to adjust for.",
        SEARCH_COMMANDS,
        bounds=(0, 100),
    )
    factors: tuple[str, ...] = declare_flag(
        (), "Names of columns with 2 or 3 levels to search as variants.", FILTER_COMMANDS
    )
    allele_coding: str = declare_flag(
        "auto",
        "Whether variants without distinguishable alleles are coded as in the model.",
        ("predict",),
        choices=("auto", "same", "reversed"),
    )

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        """The named columns, which are not variants even if the genotype table contains them."""
        covariate_names = [
            name
            for item in (*self.covar_name, *self.cat_covar_name)
            for name in (item, *(expand_numbered_range(item) or split_range(item)))
        ]
        return (
            *filter(None, [self.pheno_name, self.survival_time, self.interaction]),
            *covariate_names,
            *self.factors,
        )


@dataclass(frozen=True)
class AnalysisPolicy:
    """The steps in which the default procedure differs from the published A-MDR procedure."""

    requires_interaction_test: bool
    """A combination is significant by its refitted interaction test, not by the joint test."""
    counts_unfiltered_combinations: bool
    """The test count for the FDR includes the combinations that ReliefF excluded."""
    requires_permutation_resolution: bool
    """The permutation count must be large enough for a p-value to pass the FDR threshold."""
    controls_score_fdr: bool
    """The terms of the risk score are selected by q-value instead of by unadjusted p-value."""
    uses_jackknife_intervals: bool
    """Confidence intervals use the jackknife variance instead of subsample percentiles."""
    prunes_component_variants: bool
    """The principal components are computed from LD-pruned variants."""


@dataclass(frozen=True)
class AnalysisOptions:
    """The search space and the statistical tests."""

    order: tuple[int, ...] = declare_flag(
        (2,),
        "Number of variants per combination: 2, or 2,3, or 2-5. If omitted with --combinations, "
        "every order in that table.",
        SEARCH_COMMANDS,
        bounds=(1, MAX_ORDER),
        command_defaults={"mdr": (1, 2, 3), "wrsmdr": (2, 3, 4, 5)},
    )
    sets: Path | None = declare_flag(
        None, "Combine variants only within these sets (GMT or PLINK).", SEARCH_COMMANDS
    )
    anchors: Path | None = declare_flag(
        None, "Search only combinations that contain a variant in this file.", SEARCH_COMMANDS
    )
    combinations: Path | None = declare_flag(
        None, "Test only the combinations in this table from an earlier run.", SEARCH_COMMANDS
    )
    genes: Path | None = declare_flag(
        None, "BED or GTF file that maps variants to genes.", SEARCH_COMMANDS
    )
    relieff: int | None = declare_flag(
        None,
        "Number of top-ranked variants to select by ReliefF.",
        SEARCH_COMMANDS,
        bounds=(1, 10**9),
    )
    turf: bool = declare_flag(
        False, "Iterate ReliefF, removing the lowest-ranked 10% per iteration.", SEARCH_COMMANDS
    )
    statistic: str = declare_flag(
        "chi", "Test statistic.", AMDR_COMMANDS, choices=("chi", "or", "rr")
    )
    fdr: float = declare_flag(0.05, "False discovery rate.", AMDR_COMMANDS, bounds=(1e-100, 1))
    top: int = declare_flag(
        1000, "Minimum number of rows to report per order.", AMDR_COMMANDS, bounds=(0, 100_000)
    )
    pvalues: str = declare_flag(
        "exact", "Method that computes p_joint.", AMDR_COMMANDS, choices=("exact", "permutation")
    )
    permutations: int = declare_flag(
        0,
        "Number of phenotype permutations; each repeats the complete search.",
        SEARCH_COMMANDS,
        bounds=(0, 10**8),
        command_defaults={"mdr": 1000, "wrsmdr": 1000},
    )
    cv: int = declare_flag(
        5,
        "Number of cross-validation folds; 0 disables cross-validation.",
        ("run", "mdr"),
        bounds=(0, MAX_FOLD_COUNT),
        command_defaults={"mdr": 10},
    )
    as_published: bool = declare_flag(
        False, "Use the published A-MDR procedure where the default differs.", AMDR_COMMANDS
    )
    prevalence: float | None = declare_flag(
        None, "Prevalence of the disease (required).", ("wrsmdr",), bounds=(1e-9, 1 - 1e-9)
    )
    seed: int = declare_flag(
        0, "Seed of the folds, permutations and subsamples.", SEARCH_COMMANDS, bounds=(0, 2**63)
    )

    @property
    def policy(self) -> AnalysisPolicy:
        """The effect of `as_published` on each step. No other code reads that flag."""
        is_default = not self.as_published
        return AnalysisPolicy(
            requires_interaction_test=is_default,
            counts_unfiltered_combinations=is_default,
            requires_permutation_resolution=is_default,
            controls_score_fdr=is_default,
            uses_jackknife_intervals=is_default,
            prunes_component_variants=is_default,
        )


@dataclass(frozen=True)
class ExecutionOptions:
    """The compute resources and the working directory. No field affects a result."""

    threads: int | None = declare_flag(
        None, "Number of local threads; by default, one per allocated CPU.", GENOTYPE_COMMANDS
    )
    cluster: Path | None = declare_flag(
        None, "YAML file that describes a cluster to start.", GENOTYPE_COMMANDS
    )
    scheduler: str | None = declare_flag(
        None, "Address of a running Dask scheduler.", GENOTYPE_COMMANDS
    )
    work_dir: str | None = declare_flag(
        None,
        "Path or URL for the store and checkpoints, retained after the run.",
        ANALYSIS_COMMANDS,
        alternative_type=Path,
    )
    force: bool = declare_flag(False, "Overwrite existing results.", GENOTYPE_COMMANDS)
    dry_run: bool = declare_flag(
        False, "Estimate the CPU time and memory without running the search.", SEARCH_COMMANDS
    )
