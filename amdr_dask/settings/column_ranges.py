"""The syntax of a range of columns in --covar-name and --cat-covar-name."""

import re


def split_range(item: str) -> list[str]:
    """Return the first and last name of a range such as "age-bmi", or [] if `item` is not one."""
    names = [name.strip() for name in item.split("-")]
    return names if len(names) == 2 and all(names) else []


def expand_numbered_range(item: str) -> list[str]:
    """Return the names in an ascending range such as "PC1-PC10" or "PC1-10", or else []."""
    match = re.fullmatch(r"(.*\D)(\d{1,4}) ?- ?\1?(\d{1,4})", item, re.IGNORECASE)
    if not match:
        return []
    prefix, first, last = match.groups()
    return [f"{prefix}{number:0{len(first)}}" for number in range(int(first), int(last) + 1)]
