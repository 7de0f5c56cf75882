"""The output directory of several phenotypes: an index, and one subdirectory each."""

from collections import Counter
from collections.abc import Iterable, Sequence

from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import fold_name
from amdr_dask.results.directory import OUTPUT_FILE_NAMES
from amdr_dask.storage import hash_values

INDEX_FILE_NAME = "index.html"
MAX_NAME_BYTES = 128
_UNSAFE_CHARACTERS = '/\\:*?"<>|'
"""The characters that Linux, macOS or Windows rejects in a file name."""


def assign_directory_names(
    phenotype_names: Sequence[str], reserved_names: Iterable[str]
) -> dict[str, str]:
    """Return a distinct subdirectory name for each of `phenotype_names`.

    It is the phenotype's name, unless that is unsafe, is reserved, or equals another on a
    case-insensitive file system. Then it is a safe form, followed by a digest of the name.
    """
    reserved_names = [*reserved_names, *OUTPUT_FILE_NAMES, INDEX_FILE_NAME, "figures"]
    name_counts = Counter(map(fold_name, [*phenotype_names, *reserved_names]))
    directory_names = {}
    for name in phenotype_names:
        safe_name = _sanitize_name(name)
        if safe_name != name or name_counts[fold_name(name)] > 1:
            safe_name = f"{safe_name or 'phenotype'}-{hash_values([name])[:8]}"
        directory_names[name] = safe_name
    directory_name, count = Counter(map(fold_name, directory_names.values())).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"--pheno-name: {count} phenotypes would use the directory {directory_name!r}. Rename "
            "the column of that name."
        )
    return directory_names


def _sanitize_name(name: str) -> str:
    """Return `name` as one path component that is not hidden and is not parsed as a flag."""
    text = "".join(
        character if character.isprintable() and character not in _UNSAFE_CHARACTERS else "_"
        for character in name
    )
    return text.encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip(".- ").rstrip(". ")
