"""Signatures and numpydoc parameter lists of the public functions, from the flag declarations.

A public function takes its flags as `**options`, so that it can distinguish an omitted flag from
a default value and raise InputError for an unknown keyword. `expose_flags` shows them to `help()`
as keywords; `make stub` writes the same signatures to `__init__.pyi` for static analyzers.
"""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from amdr_dask.settings import Flag

if TYPE_CHECKING:
    from xarray import Dataset

GenotypeInput: TypeAlias = "str | Path | Sequence[str | Path] | Dataset"

_Target = TypeVar("_Target", bound=Callable[..., Any])

_DOCSTRING_WIDTH = 92
_SHARED_PARAMETERS = {
    "genotypes": (
        "str, Path, sequence of str or Path, or xarray.Dataset",
        "A PLINK 1 or 2 fileset, a VCF or BCF file, a genotype table, the path or URL of an sgkit "
        "Zarr store, or an sgkit Dataset. A glob pattern or a sequence selects several files.",
    ),
    "out": (
        "str or Path, optional",
        "Output directory. An identical call resumes an interrupted run, or reads a completed "
        "result. By default, no files are retained.",
    ),
    "client": (
        "distributed.Client, optional",
        "Client of the Dask cluster that runs the tasks. By default, `threads`, `cluster` and "
        "`scheduler` select the workers.",
    ),
}


def expose_flags(flags: Sequence[Flag]) -> Callable[[_Target], _Target]:
    """Return a decorator that adds `flags` to the signature and docstring of a function or class.

    In the signature, `flags` replace `**options`. In the docstring, the line `$flags` becomes
    their numpydoc entries, and the lines `$genotypes`, `$out` and `$client` become the entries of
    those parameters.
    """

    def decorate_target(target: _Target) -> _Target:
        function: Any = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
        signature = _build_signature(function, flags)
        function.__signature__ = signature
        function.__annotations__ = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.annotation is not parameter.empty
        } | {"return": signature.return_annotation}
        if target.__doc__:  # None under `python -OO`.
            target.__doc__ = _build_docstring(target.__doc__, flags)
        return target

    return decorate_target


def _build_signature(function: Callable[..., Any], flags: Sequence[Flag]) -> inspect.Signature:
    signature = inspect.signature(function)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    for flag in flags:
        # A flag that the function names as a parameter can still be passed by position.
        parameter = parameters.get(
            flag.name, inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY)
        )
        parameters[flag.name] = parameter.replace(
            default=flag.default, annotation=_format_annotation(flag)
        )
    return signature.replace(parameters=list(parameters.values()))


def _format_annotation(flag: Flag) -> str:
    """Return the source text of the union of the Python types that `flag` accepts."""
    if flag.choices:
        type_names = ["Literal[{}]".format(", ".join(map(repr, flag.choices)))]
    else:
        type_names = ["str", "Path"] if flag.item_type is Path else [flag.item_type.__name__]
    if flag.alternative_type:
        type_names.append(flag.alternative_type.__name__)
    if flag.is_list:
        # A list may also be a comma-separated string, as on the command line.
        type_names += [f"Sequence[{' | '.join(type_names)}]", "str"]
    if flag.accepts_file:
        type_names.append("Path")
    if flag.is_optional:
        type_names.append("None")
    return " | ".join(dict.fromkeys(type_names))


def _build_docstring(template: str, flags: Sequence[Flag]) -> str:
    entries = {name: _format_entry(name, *fields) for name, fields in _SHARED_PARAMETERS.items()}
    entries["flags"] = "\n".join(
        _format_entry(flag.name, f"{_format_annotation(flag)}, default {flag.default!r}", flag.help)
        for flag in flags
    )
    return Template(inspect.cleandoc(template)).substitute(entries)


def _format_entry(name: str, type_description: str, description: str) -> str:
    lines = textwrap.wrap(description, _DOCSTRING_WIDTH - 4, break_on_hyphens=False)
    return "\n    ".join([f"{name} : {type_description}", *lines])
