"""Construction of a command's validated settings from its keywords."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from amdr_dask.errors import InputError
from amdr_dask.settings.flags import (
    Flag,
    format_flag_name,
    format_flag_value,
    get_flags,
    validate_keywords,
)
from amdr_dask.settings.limits import MAX_ORDER
from amdr_dask.settings.options import (
    COMBINATION_FLAG_NAMES,
    MAX_FOLD_COUNT,
    SEARCH_COMMANDS,
    AnalysisOptions,
    ExecutionOptions,
    InputOptions,
)
from amdr_dask.settings.simulation import SimulationOptions

_Options = TypeVar("_Options", InputOptions, AnalysisOptions, ExecutionOptions)


@dataclass(frozen=True)
class Settings:
    """The validated options of one invocation of `command`."""

    command: str
    input_options: InputOptions
    analysis_options: AnalysisOptions
    execution_options: ExecutionOptions
    phenotype_options: tuple[InputOptions, ...] = ()
    """With several phenotypes, the options of each. `input_options` are those of the first."""

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        """The named columns of all phenotypes, which are not variants."""
        all_options = self.phenotype_options or (self.input_options,)
        return tuple(name for options in all_options for name in options.metadata_columns)

    @property
    def result_settings(self) -> dict[str, Any]:
        """The values, by name, of the command's flags that can affect its result."""
        values = asdict(self.input_options) | asdict(self.analysis_options)
        flags = get_command_flags(self.command)
        return {flag.name: values[flag.name] for flag in flags if flag.name in values}


def get_command_flags(command: str) -> list[Flag]:
    """Return the flags that `command` accepts, with that command's defaults and help."""
    return [
        replace(
            flag,
            default=flag.command_defaults.get(command, flag.default),
            help=flag.command_help.get(command, flag.help),
        )
        for options_class in (InputOptions, AnalysisOptions, ExecutionOptions, SimulationOptions)
        for flag in get_flags(options_class)
        if command in flag.commands
    ]


def get_search_flags(command: str) -> list[Flag]:
    """Return the flags of a search as callers see them: each per-phenotype flag is a list."""
    return [
        replace(flag, is_list=True) if flag.is_per_phenotype else flag
        for flag in get_command_flags(command)
    ]


def parse_settings(command: str, keywords: Mapping[str, Any]) -> Settings:
    """Convert and validate `keywords`, and apply the defaults of `command` to the other flags."""
    flags = get_command_flags(command)
    if "interaction" in keywords and command != "scan":
        raise InputError(
            f"{command} does not accept --interaction. Use scan to test each variant against an "
            "exposure."
        )
    validate_keywords(command, keywords, flags)
    column_names = {
        flag.name: flag.convert_column_names(keywords.get(flag.name))
        for flag in flags
        if flag.is_per_phenotype
    }
    phenotype_values = _list_phenotypes(
        command, column_names["pheno_name"], column_names["survival_time"]
    )
    keywords = {**keywords, **phenotype_values[0]}
    values = {
        flag.name: flag.convert_value(keywords[flag.name])
        if flag.name in keywords
        else flag.default
        for flag in flags
    }
    if command in SEARCH_COMMANDS:
        if values["combinations"] and "order" not in keywords:
            values["order"] = range(1, MAX_ORDER + 1)
        values["order"] = tuple(sorted(set(values["order"])))
    analysis_options = _build_options(AnalysisOptions, values)
    _check_conflicts(command, analysis_options)
    if values.get("interaction"):
        _check_exposure_conflicts(analysis_options)
    input_options, *other_options = (
        _build_options(InputOptions, values | each) for each in phenotype_values
    )
    return Settings(
        command,
        input_options,
        analysis_options,
        _build_options(ExecutionOptions, values),
        (input_options, *other_options) if other_options else (),
    )


def resolve_output_directory(out: Path | str) -> Path:
    """Return `out` as a local path with `~` expanded. Raise InputError if it is a URL."""
    if re.match(r"\w\w+:/", str(out)):
        raise InputError(
            "--out must be a local directory, not a URL. Only --work-dir and stores accept URLs."
        )
    return Path(out).expanduser()


def _build_options(options_class: type[_Options], values: Mapping[str, Any]) -> _Options:
    field_names = {option_field.name for option_field in fields(options_class)}
    return options_class(**{name: values[name] for name in field_names & values.keys()})


def _list_phenotypes(
    command: str, names: tuple[str | None, ...], time_names: tuple[str | None, ...]
) -> list[dict[str, str | None]]:
    """Return the values of `pheno_name` and `survival_time` for each phenotype."""
    if len(names) > 1 and command not in SEARCH_COMMANDS:
        raise InputError(
            f"{command} accepts one --pheno-name; got {format_flag_value(names)}. Specify one "
            "name, with a backslash before any comma within it."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"--pheno-name lists {name!r} {count} times. List each phenotype once.")
    if len(time_names) == 1:
        time_names *= len(names)
    if len(time_names) != len(names):
        raise InputError(
            f"--survival-time must name one column, or one for each phenotype of --pheno-name "
            f"({len(names)}); got {format_flag_value(time_names)}."
        )
    return [
        {"pheno_name": name, "survival_time": time_name}
        for name, time_name in zip(names, time_names, strict=True)
    ]


def _check_exposure_conflicts(options: AnalysisOptions) -> None:
    """Raise InputError if --interaction is combined with a flag of the search for combinations."""
    for name in COMBINATION_FLAG_NAMES:
        if getattr(options, name) != getattr(AnalysisOptions(), name):
            raise InputError(
                "--interaction tests each variant against one exposure, so "
                f"{format_flag_name(name)} does not apply. Remove it; --extract selects variants."
            )


def _check_conflicts(command: str, options: AnalysisOptions) -> None:
    """Raise InputError for the first violated constraint that no single `Flag` expresses."""
    is_restricted = options.sets or options.anchors
    max_order = max(options.order, default=0)
    for is_violated, message in (
        (not options.order, "--order must not be empty. Specify 2, or 2,3, or 2-5."),
        (options.cv == 1, f"--cv must be 0 (disabled) or between 2 and {MAX_FOLD_COUNT}; got 1."),
        (
            command == "wrsmdr" and options.prevalence is None,
            "WRSMDR requires the prevalence of the disease, and a binary phenotype. Specify the "
            "prevalence, as in --prevalence 0.01, or use mdr for another phenotype type.",
        ),
        (
            options.turf and not options.relieff,
            "--turf requires --relieff N, the number of variants to select.",
        ),
        (
            options.combinations and is_restricted,
            "--combinations lists every combination to test. Remove --sets and --anchors.",
        ),
        (
            options.relieff and (is_restricted or options.combinations),
            "--relieff selects the variants to search. Remove --sets, --anchors and "
            "--combinations, or restrict the variants with --extract.",
        ),
        (
            options.relieff and options.relieff < max_order,
            f"--relieff must be at least the maximum --order, {max_order}; got {options.relieff}.",
        ),
        (
            options.pvalues == "permutation" and not options.permutations,
            "--pvalues permutation requires --permutations B, with B greater than 0.",
        ),
    ):
        if is_violated:
            raise InputError(message)
