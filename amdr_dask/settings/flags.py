"""The declaration of a flag, and the conversion and validation of its values."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from amdr_dask.errors import InputError

_TYPE_DESCRIPTIONS = {
    int: "an integer",
    float: "a number",
    bool: "True or False",
    str: "a string",
    Path: "a path",
}


@dataclass(frozen=True)
class Flag:
    """A command-line flag, which is also a Python keyword and a field of an option class."""

    default: Any
    help: str
    commands: tuple[str, ...]
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    """The inclusive minimum and maximum of a number."""
    command_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of `default`, by command."""
    command_help: Mapping[str, str] = field(default_factory=dict)
    """Overrides of `help`, by command."""
    alternative_type: type | None = None
    """A second Python type that callers may pass for a string, which `str` converts."""
    preserves_integers: bool = False
    """Whether a float flag stores a Python integer unchanged."""
    is_per_phenotype: bool = False
    """Whether the value is a column name, of which a search accepts one per phenotype."""

    # get_flags copies these from the dataclass field.
    name: str = ""
    item_type: type = str
    is_list: bool = False
    is_optional: bool = False
    accepts_file: bool = False
    """Whether the path of a file that lists the items may replace the list."""

    def convert_value(self, value: Any) -> Any:
        """Return `value`, a command-line string or a Python object, in the type of the field."""
        if value is None and self.is_optional:
            return None
        if self.accepts_file and isinstance(value, str | Path):
            path = Path(value).expanduser()
            if isinstance(value, Path) or os.path.isfile(path):
                return path
        try:
            if self.is_list:
                return tuple(map(self._convert_item, self._split_items(value)))
            return self._convert_item(value)
        except (TypeError, ValueError) as error:
            if self.item_type is Path and not isinstance(value, str):
                # A table or a list in place of its file contains personal data.
                value = f"an object of type {type(value).__name__}"
            raise build_value_error(self.name, value, self._describe_valid_values()) from error

    def convert_column_names(self, value: Any) -> tuple[str | None, ...]:
        """Return the names in `value`. A string is one name, even if it contains a comma."""
        if isinstance(value, str) or not hasattr(value, "__iter__"):
            return (self.convert_value(value),)
        names = tuple(map(self.convert_value, value))
        if not names or not all(names):
            raise InputError(
                f"{format_flag_name(self.name)} must list non-empty column names; "
                f"got {list(names)}."
            )
        return names

    def _split_items(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, str):
            return value if hasattr(value, "__iter__") else [value]
        items = [item.strip() for item in value.split(",") if item.strip()]
        if self.item_type is int:
            return [number for item in items for number in _expand_range(item)]
        return items

    def _convert_item(self, value: Any) -> Any:
        if value is None or (self.item_type is bool and value not in (True, False)):
            raise ValueError(value)
        if self.item_type is int and not isinstance(value, str):
            value = operator.index(value)  # int() would truncate a float.
        elif not (self.preserves_integers and self.item_type is float and type(value) is int):
            value = self.item_type(value)
        if self.bounds and not self.bounds[0] <= value <= self.bounds[1]:
            raise ValueError(value)
        if self.choices and value not in self.choices:
            raise ValueError(value)
        return value.expanduser() if self.item_type is Path else value

    def _describe_valid_values(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        description = _TYPE_DESCRIPTIONS[self.item_type]
        if self.bounds:
            description += " between {:,} and {:,}".format(*self.bounds)
        return f"{description}, or a list of them" if self.is_list else description


def declare_flag(default: Any, help_text: str, commands: tuple[str, ...], **attributes: Any) -> Any:
    """Return a dataclass field that declares a flag. `attributes` are fields of `Flag`."""
    flag = Flag(default, help_text, commands, **attributes)
    return field(default=default, metadata={"flag": flag})


def get_flags(options_class: type) -> list[Flag]:
    """Return the flags that the fields of `options_class` declare, in declaration order."""
    flags = []
    for option_field in fields(options_class):
        item_type: Any = option_field.type
        alternatives: list[Any] = []
        if isinstance(item_type, UnionType):
            item_type, *alternatives = get_args(item_type)
        if is_list := get_origin(item_type) is tuple:
            item_type = get_args(item_type)[0]
        flags.append(
            replace(
                option_field.metadata["flag"],
                name=option_field.name,
                item_type=item_type,
                is_list=is_list,
                is_optional=NoneType in alternatives,
                accepts_file=Path in alternatives,
            )
        )
    return flags


def validate_keywords(function_name: str, keywords: Iterable[str], flags: Iterable[Flag]) -> None:
    """Raise InputError if one of `keywords` is not the name of one of `flags`."""
    flag_names = [flag.name for flag in flags]
    if unknown_keywords := set(keywords).difference(flag_names):
        raise InputError(
            f"{function_name} has no option {min(unknown_keywords)}. "
            f"Its options are {', '.join(flag_names)}."
        )


def format_flag_name(name: str) -> str:
    """Return the command-line form of the keyword `name`: `--pheno-name` for `pheno_name`."""
    return "--" + name.replace("_", "-")


def format_flag_value(value: Any) -> str:
    """Return the command-line form of `value`, in which commas separate the items of a list."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def build_value_error(name: str, value: Any, requirement: str) -> InputError:
    """Return the error for a `value` of the flag `name` that violates `requirement`."""
    return InputError(
        f"{format_flag_name(name)} must be {requirement}; got {format_flag_value(value)}."
    )


def _expand_range(item: str) -> list[Any]:
    """Return the integers of an ascending range such as "2-5", or else `[item]`."""
    match = re.fullmatch(r"(\d\d?)-(\d\d?)", item)
    return (match and list(range(int(match[1]), int(match[2]) + 1))) or [item]
