"""Converts the values of a cluster file to the types that the cluster libraries require.

YAML quoting and templating turn numbers and booleans into strings, which those libraries either
reject without naming the key, or misinterpret: the string "false" is truthy.
"""

from collections.abc import Callable
from typing import Any

import yaml
from dask.utils import parse_bytes


def _parse_scalar(value: Any) -> Any:
    """Return the value that a string would have had without its quotes."""
    return yaml.safe_load(value) if isinstance(value, str) else value


def _convert_integer(value: Any) -> int:
    number = float(value)
    if isinstance(value, bool) or number < 0 or not number.is_integer():
        raise ValueError(value)
    return int(number)


def _convert_boolean(value: Any) -> bool:
    if (scalar := _parse_scalar(value)) not in (True, False):
        raise ValueError(value)
    return bool(scalar)


def _convert_security(value: Any) -> dict[str, Any] | bool:
    return value if isinstance(value, dict) else _convert_boolean(value)


def _convert_list(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError(value)
    return [str(item) for item in items if item is not None]


def _convert_bound(value: Any) -> int | None:
    return None if float(value) == float("inf") else _convert_integer(value)


def _validate_byte_size(value: Any) -> Any:
    parse_bytes(value)
    return value


_Converter = tuple[Callable[[Any], Any], str]
_BOOLEAN: _Converter = (_convert_boolean, "true or false")
_KEYS_BY_CONVERTER: dict[_Converter, str] = {
    (_convert_integer, "a non-negative integer"): """
        cores processes n_workers threads_per_worker job_cpu ncpus mem scheduler_port wait_count
        idle_timeout resource_timeout scheduler_forward_port minimum minimum_jobs minimum_cores""",
    (_convert_bound, "a non-negative integer"): "maximum maximum_jobs maximum_cores",
    _BOOLEAN: "nanny use_stdin port_forward_cluster_ip shutdown_on_close",
    (_convert_security, "true, false or a mapping of TLS files"): "security",
    (_convert_list, "a list of strings"): """
        job_extra_directives job_directives_skip job_script_prologue worker_extra_args""",
    (_validate_byte_size, "a size such as 16GiB"): "memory disk minimum_memory maximum_memory",
}
_CONVERTER_BY_KEY = {
    key: converter for converter, keys in _KEYS_BY_CONVERTER.items() for key in keys.split()
}


def convert_arguments(arguments: dict[str, Any], cluster_type: str) -> dict[str, Any]:
    """Return `arguments` with converted values. Raise ValueError, naming the key, if one fails."""
    converters = _CONVERTER_BY_KEY | ({"processes": _BOOLEAN} if cluster_type == "local" else {})
    converted_arguments = dict(arguments)
    for key, value in arguments.items():
        if value is None or key not in converters:
            continue
        if cluster_type == "htcondor" and key == "job_extra_directives":  # A mapping, in its class.
            continue
        convert_value, description = converters[key]
        try:
            converted_arguments[key] = convert_value(value)
        except (ValueError, TypeError, AttributeError, yaml.YAMLError):
            raise ValueError(f"`{key}` must be {description}; got {value!r}") from None
    return converted_arguments
