"""Dictionary encoding of the cells of a genotype table, at one byte per cell."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from amdr_dask.array_types import Int32Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import NumberedRow
from amdr_dask.io.formats.genotype_encodings import GenotypeEncoding, is_missing_genotype
from amdr_dask.io.identifiers import check_dimensions, format_examples
from amdr_dask.ranges import split_range

_LITERAL_CODE = 255  # Marks a cell that is not in the dictionary, and is stored as a string.
_MAX_LITERALS_PER_ROW = 5000
_CELLS_PER_BLOCK = 2**22


def create_invalid_table_error(path: Path, reason: str) -> InputError:
    """Return the error for a table at `path` that has no genotype columns."""
    return InputError(
        f"{path} is not a table of hard calls: {reason}. It must have a header, one row per "
        "sample, and one column per variant with genotypes such as 0, 1, 2 or AA, AG, GG. "
        "Round dosages first."
    )


class _TokenDictionary(dict[str, int]):
    """Assigns consecutive codes to the tokens that are missing or valid in any encoding."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __missing__(self, cell: str) -> int:
        token = cell.strip()
        is_genotype = len(token) < 40 and any(
            encoding.parse_genotype(token) is not None for encoding in GenotypeEncoding
        )
        if (is_genotype or is_missing_genotype(token)) and len(self) < _LITERAL_CODE:
            return self.setdefault(cell, len(self))
        if is_genotype and "/" in token:
            raise InputError(
                f"{self.path} has more than {_LITERAL_CODE} distinct genotype values, such as "
                f"{token!r}. Write indels as I/D, or convert the table to VCF."
            )
        return _LITERAL_CODE


@dataclass(frozen=True)
class EncodedCells:
    """The cells of a table, as codes that are memory-mapped from an anonymous temporary file."""

    codes: np.ndarray  # uint8[row, column]: an index into `tokens`, or _LITERAL_CODE.
    tokens: list[str]
    literals: dict[int, list[str]]  # By column index: the cells with _LITERAL_CODE, in row order.
    line_numbers: list[int]

    @classmethod
    def from_rows(cls, path: Path, rows: Iterable[NumberedRow], column_count: int) -> Self:
        dictionary = _TokenDictionary(path)
        literals: dict[int, list[str]] = {}
        line_numbers = []
        with tempfile.TemporaryFile() as file:
            for line_number, cells in rows:
                line_numbers.append(line_number)
                check_dimensions(path, sample_count=len(line_numbers))
                row_codes = bytes(map(dictionary.__getitem__, cells))
                file.write(row_codes)
                if row_codes.count(_LITERAL_CODE) > _MAX_LITERALS_PER_ROW:
                    reason = f"line {line_number} has {format_examples(cells[-3:])}"
                    raise create_invalid_table_error(path, reason)
                column_index = row_codes.find(_LITERAL_CODE)
                while column_index >= 0:
                    literals.setdefault(column_index, []).append(cells[column_index].strip())
                    column_index = row_codes.find(_LITERAL_CODE, column_index + 1)
            check_dimensions(path, sample_count=len(line_numbers))
            file.flush()
            shape = len(line_numbers), column_count
            codes = np.asarray(np.memmap(file, np.uint8, "r", shape=shape))
        return cls(codes, [token.strip() for token in dictionary], literals, line_numbers)

    def decode_column(self, column_index: int) -> np.ndarray:
        """Return the cells of one column as strings."""
        codes = self.codes[:, column_index]
        cells = np.array([*self.tokens, ""], dtype=object).take(codes, mode="clip")
        cells[codes == _LITERAL_CODE] = self.literals.get(column_index, [])
        return cells

    def read_code_blocks(self, column_indices: Int64Array) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield consecutive slices of `column_indices`, each with its codes by `[column, row]`."""
        block_size = _CELLS_PER_BLOCK // len(self.line_numbers)
        for block_slice in split_range(len(column_indices), block_size):
            codes = self.codes.take(column_indices[block_slice], axis=1)
            yield block_slice, np.ascontiguousarray(codes.T)

    def count_tokens(self) -> Int32Array:
        """Return cell counts by `[column, code]`. The last entry per column counts literals."""
        token_counts = np.zeros((self.codes.shape[1], len(self.tokens) + 1), np.int32)
        for block_slice, codes in self.read_code_blocks(np.arange(len(token_counts))):
            for code in range(len(self.tokens)):
                match_bits = np.packbits(codes == code, axis=1)
                token_counts[block_slice, code] = np.bitwise_count(match_bits).sum(axis=1)
        token_counts[:, -1] = len(self.line_numbers) - token_counts.sum(axis=1)
        return token_counts
