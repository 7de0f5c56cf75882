"""Readers for variant lists, combination lists and variant sets, as variant indices."""

import csv
import logging
import re
from collections.abc import Container, Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import NumberedRow, normalize_column_name, open_text, read_rows
from amdr_dask.io.identifiers import VARIANT_ID_COLUMN_NAMES, format_examples
from amdr_dask.settings import MAX_ORDER

logger = logging.getLogger(__name__)

_MAX_HEADER_SEARCH_ROWS = 5


class _VariantIndex:
    """A mapping from name to variant indices that records which names of `path` matched.

    A name is a variant's ID, or its ID in the input file, which several variants can share.
    """

    def __init__(self, path: Path, variants: pd.DataFrame) -> None:
        self.path = path
        self.index_by_id = dict(zip(variants["id"].tolist(), range(len(variants)), strict=True))
        self.indices_by_source_id: dict[str, list[int]] = {}
        source_ids = variants.get("source_id", variants["id"]).fillna("")
        is_renamed = (source_ids != variants["id"]) & ~source_ids.isin(["", "."])
        for index, name in zip(np.flatnonzero(is_renamed), source_ids[is_renamed], strict=True):
            self.indices_by_source_id.setdefault(name, []).append(int(index))
        self.matched_names: set[str] = set()
        self.unmatched_names: dict[str, None] = {}  # an insertion-ordered set

    def __contains__(self, name: object) -> bool:
        return name in self.index_by_id or name in self.indices_by_source_id

    def resolve_name(self, name: str) -> list[int]:
        """Return the indices of the variants named `name`, and record the result."""
        # Output tables prefix an apostrophe to an ID that a spreadsheet would evaluate.
        key = name if name in self else name.removeprefix("'")
        indices = [self.index_by_id[key]] if key in self.index_by_id else []
        indices += self.indices_by_source_id.get(key, [])
        if indices:
            self.matched_names.add(name)
        else:
            self.unmatched_names[name] = None
        return indices

    def check_matches(self, error_suffix: str = "") -> None:
        """Log the match counts, or raise `InputError` with `error_suffix` if no name matched."""
        if not self.matched_names:
            raise InputError(
                f"{self.path} matches none of the selected variants. It has "
                f"{format_examples(self.unmatched_names, 3) or 'no IDs'}, and the variant IDs are "
                f"{format_examples(self.index_by_id, 3)}. Use the same IDs{error_suffix}."
            )
        logger.info(f"{self.path}: {len(self.matched_names):,} names matched")
        if self.unmatched_names:
            logger.warning(
                f"{self.path}: {len(self.unmatched_names):,} names match no selected variant: "
                f"{format_examples(self.unmatched_names)}"
            )


def read_variant_list(path: Path, variants: pd.DataFrame) -> Int64Array:
    """Return the ascending indices of the `variants` that `path` lists."""
    variant_index = _VariantIndex(path, variants)
    id_rows = _read_id_rows(path, variant_index)
    names = (name for _, row_names in id_rows for name in row_names)
    indices = {index for name in names for index in variant_index.resolve_name(name)}
    variant_index.check_matches()
    return np.array(sorted(indices), dtype=np.int64)


def read_variant_names(path: Path, variants: pd.DataFrame) -> tuple[str, ...]:
    """Return the names that `path` lists, whether or not they are IDs of `variants`."""
    id_rows = _read_id_rows(path, set(variants["id"].tolist()))
    return tuple(name for _, names in id_rows for name in names)


def read_anchors(path: Path, variants: pd.DataFrame) -> Int64Array:
    """Return the ascending indices of the `variants` that the anchor list `path` lists."""
    return read_variant_list(path, variants)


def read_combinations(path: Path, variants: pd.DataFrame) -> dict[int, Int64Array]:
    """Return, for each order, the unique combinations in `path` as `[combination, variant]`.

    Each row has ascending indices into `variants`, and the rows are in lexicographic order.
    """
    variant_index = _VariantIndex(path, variants)
    id_rows = _read_id_rows(path, variant_index)
    combinations: dict[int, list[list[int]]] = {}
    complete_count = 0
    for line_number, cells in id_rows:
        names = [name for name in cells if name != "NA"]
        if len(names) > MAX_ORDER or len(set(names)) < len(names):
            raise InputError(
                f"{path}, line {line_number}: {format_examples(names, 6)} is not a combination of "
                f"up to {MAX_ORDER} distinct variants. Write one combination per line."
            )
        indices_by_name = list(map(variant_index.resolve_name, names))
        if names and all(indices_by_name):
            complete_count += 1
            for indices in product(*indices_by_name):
                if len(set(indices)) == len(names):
                    combinations.setdefault(len(names), []).append(sorted(indices))
    variant_index.check_matches()
    if not combinations:
        raise InputError(
            f"{path}: each combination has a variant that is not selected, such as "
            f"{format_examples(variant_index.unmatched_names, 3)}. Check the IDs and the filters."
        )
    logger.info(
        f"{path}: {complete_count:,} of {len(id_rows):,} combinations have all their variants"
    )
    return {order: np.unique(combinations[order], axis=0) for order in sorted(combinations)}


def read_sets(
    path: Path, variants: pd.DataFrame, variant_genes: list[tuple[str, ...]] | None = None
) -> dict[str, Int64Array]:
    """Return the ascending indices into `variants` of each non-empty set in `path`.

    A member is a variant ID, or a gene name in `variant_genes` (the result of `read_genes`).
    """
    variant_index = _VariantIndex(path, variants)
    indices_by_gene: dict[str, list[int]] = {}
    for index, genes in enumerate(variant_genes or []):
        for gene in genes:
            indices_by_gene.setdefault(gene, []).append(index)
    indices_by_set: dict[str, set[int]] = {}
    for set_name, members in _read_set_members(path):
        if set_name in indices_by_set:
            raise InputError(f"{path} has two sets named {set_name!r}. Rename one, or merge them.")
        indices = indices_by_set[set_name] = set()
        for member in members:
            if member in indices_by_gene:
                variant_index.matched_names.add(member)
                indices.update(indices_by_gene[member])
            else:
                indices.update(variant_index.resolve_name(member))
    variant_index.check_matches(
        ", or the gene names of --genes" if variant_genes else ", or pass --genes for gene names"
    )
    non_empty_sets = {
        set_name: np.array(sorted(indices), dtype=np.int64)
        for set_name, indices in indices_by_set.items()
        if indices
    }
    logger.info(f"{path}: {len(non_empty_sets):,} of {len(indices_by_set):,} sets have variants")
    return non_empty_sets


def _read_id_rows(path: Path, variant_ids: Container[str]) -> list[NumberedRow]:
    """Return the IDs on each line of a .bim file, a table with a header, or a headerless list."""
    if Path(path).suffix == ".bim":
        return [(line_number, cells[1:2]) for line_number, cells in read_rows(path, " ")]
    id_rows = []
    rows = read_rows(path)
    for _, header in islice(rows, _MAX_HEADER_SEARCH_ROWS):
        if column_indices := _find_id_columns(header, variant_ids):
            for line_number, cells in rows:
                names = [cells[index].strip() for index in column_indices if index < len(cells)]
                id_rows.append((line_number, [name for name in names if name not in ("", "NA")]))
            return id_rows
    for line_number, cells in read_rows(path, "\t"):
        uncommented_cells = re.split(r"\s#", "\t".join(cells))[0].split("\t")
        names = [
            name for cell in uncommented_cells for name in _split_ids(cell.strip(), variant_ids)
        ]
        id_rows.append((line_number, names))
    return id_rows


def _find_id_columns(header: list[str], variant_ids: Container[str]) -> list[int]:
    """Return the indices of variant_1, variant_2, ... in `header`, or of its variant ID column."""
    names = ["" if cell.strip() in variant_ids else normalize_column_name(cell) for cell in header]
    if "variant1" in names or "snp1" in names:
        return [index for index, name in enumerate(names) if re.fullmatch(r"(variant|snp)\d", name)]
    return [names.index(name) for name in VARIANT_ID_COLUMN_NAMES if name in names][:1]


def _split_ids(text: str, variant_ids: Container[str]) -> Iterator[str]:
    """Yield the IDs in `text`, split at whitespace and then at commas and semicolons.

    A member of `variant_ids` is never split, because an ID can contain those characters.
    """
    unquoted_text = text.strip('"')
    if unquoted_text in variant_ids:
        yield unquoted_text
        return
    for delimiter_pattern in r"\s+", "[,;]":
        if re.search(delimiter_pattern, text):
            for token in re.split(delimiter_pattern, text):
                yield from _split_ids(token, variant_ids)
            return
    if unquoted_text:
        yield unquoted_text


def _read_set_members(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the members of each set of a GMT file or a PLINK set file."""
    with open_text(path) as file:
        lines = [line.rstrip() for line in file if line.strip() and not line.startswith("#")]
    tokens = [token for line in lines for token in line.split()]
    if ".gmt" not in Path(path).name.lower() and "END" in tokens:
        # PLINK set format: the set name, the members, then END.
        if tokens[-1] != "END":
            raise InputError(f"{path}: the last set ends at {tokens[-1]!r}. Terminate it with END.")
        end_indices = [index for index, token in enumerate(tokens) if token == "END"]
        for previous_end, end in zip([-1, *end_indices], end_indices, strict=False):
            yield tokens[previous_end + 1], tokens[previous_end + 2 : end]
        return
    # A spreadsheet can save a GMT file with semicolons or commas.
    delimiter = next((mark for mark in "\t;," if any(line.count(mark) >= 2 for line in lines)), "")
    if not delimiter:
        raise InputError(
            f"{path} contains no sets. Use GMT format (a name, a description and the members on "
            "each line, separated by tabs) or PLINK set format (a name, the members, then END)."
        )
    rows = (
        (line.split("\t") for line in lines)
        if delimiter == "\t"
        else csv.reader(lines, delimiter=delimiter)
    )
    for row in rows:
        if any(cells := [cell.strip().strip('"') for cell in row]):
            yield cells[0], [member for member in cells[2:] if member]
