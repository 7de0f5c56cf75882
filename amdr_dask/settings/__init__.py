"""Flag declarations, grouped into option classes, and their conversion and validation."""

from amdr_dask.settings.flags import (
    Flag,
    format_flag_name,
    format_flag_value,
    get_flags,
    validate_keywords,
)
from amdr_dask.settings.limits import MAX_COMBINATIONS, MAX_ORDER, MAX_SAMPLES, MAX_VARIANTS
from amdr_dask.settings.options import (
    AnalysisOptions,
    AnalysisPolicy,
    ExecutionOptions,
    InputOptions,
)
from amdr_dask.settings.parsing import (
    Settings,
    get_command_flags,
    get_search_flags,
    parse_settings,
    resolve_output_directory,
)
from amdr_dask.settings.simulation import SimulationOptions

__all__ = [
    "MAX_COMBINATIONS",
    "MAX_ORDER",
    "MAX_SAMPLES",
    "MAX_VARIANTS",
    "AnalysisOptions",
    "AnalysisPolicy",
    "ExecutionOptions",
    "Flag",
    "InputOptions",
    "Settings",
    "SimulationOptions",
    "format_flag_name",
    "format_flag_value",
    "get_command_flags",
    "get_flags",
    "get_search_flags",
    "parse_settings",
    "resolve_output_directory",
    "validate_keywords",
]
