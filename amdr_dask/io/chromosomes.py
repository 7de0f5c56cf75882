"""Canonical chromosome names, PLINK's numeric codes, and classification of chromosomes."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

HUMAN_AUTOSOME_COUNT = 22
UNLIMITED_AUTOSOME_COUNT = 2**62  # For a format in which no number is a code.
_PLINK_CODE_NAMES = "X", "Y", "XY", "MT"  # The codes that follow the last autosome.
_HUMAN_CHROMOSOMES = *map(str, range(1, 23)), "X", "Y"
_MOUSE_CHROMOSOMES = *map(str, range(1, 20)), "X", "Y"
# RefSeq and GenBank accessions, without the version.
_NAMES_BY_ACCESSION = {
    **{f"NC_{number:06}": name for number, name in enumerate(_HUMAN_CHROMOSOMES, 1)},
    **{f"CM{number:06}": name for number, name in enumerate(_HUMAN_CHROMOSOMES, 663)},
    **{f"NC_{number:06}": name for number, name in enumerate(_HUMAN_CHROMOSOMES, 60925)},  # T2T
    **{f"NC_{number:06}": name for number, name in enumerate(_MOUSE_CHROMOSOMES, 67)},
    **dict.fromkeys(["NC_012920", "NC_001807", "J01415", "NC_005089"], "MT"),
}
_NAMES_BY_ALIAS = {
    **{name: name for name in _PLINK_CODE_NAMES},
    **{"M": "MT", "0X": "X", "0Y": "Y", "0M": "MT"},
}
# Z and W are the sex chromosomes of birds, and PAR1 and PAR2 are PLINK 2's names for XY.
_CLASSES_BY_NAME = {
    **{name: name for name in _PLINK_CODE_NAMES},
    **{"": "unknown", "Z": "X", "W": "Y", "PAR1": "XY", "PAR2": "XY", "MITO": "MT"},
}


def normalize_chromosome_name(name: str) -> str:
    """Return the canonical form of `name`: "chr1" is "1", "chrM" is "MT", "0" is "" (missing).

    >>> [normalize_chromosome_name(name) for name in ("chr01", "0X", "NC_000023.11", "chr23")]
    ['1', 'X', 'X', '23']
    """
    unprefixed_name = name[3:] if name.lower().startswith("chr") else name
    if re.fullmatch(r"\d+(\.0)?|\.", unprefixed_name):  # pandas can write 23 as 23.0.
        return unprefixed_name.removesuffix(".0").lstrip("0.")
    key = unprefixed_name.upper()
    return _NAMES_BY_ALIAS.get(key) or _NAMES_BY_ACCESSION.get(key.split(".")[0], unprefixed_name)


def decode_plink_chromosome(name: str, autosome_count: int = HUMAN_AUTOSOME_COUNT) -> str:
    """Return X, Y, XY or MT for the four codes after `autosome_count`, and otherwise `name`."""
    offset = int(name) - autosome_count - 1 if name.isdecimal() else -1
    return _PLINK_CODE_NAMES[offset] if 0 <= offset < len(_PLINK_CODE_NAMES) else name


def parse_autosome_count(header: str) -> int | None:
    """Return the autosome count that the ##chrSet line of a .pvar or VCF `header` declares."""
    match = re.search(r"^##chrSet=<.*?(?:autosomePairCt|haploidAutosomeCt)=(\d+)", header, re.M)
    return int(match[1]) if match else None


def classify_chromosome(name: str) -> str:
    """Return "autosome", "X", "Y", "XY", "MT" or "unknown" for the canonical `name`."""
    # An unlocalized contig, such as X_KI270880v1_alt, has the class of its chromosome.
    return _CLASSES_BY_NAME.get(re.sub(r"^([XY])_.*", r"\1", name.upper()), "autosome")


def map_chromosomes(function: Callable[[str], str], names: Iterable[str]) -> np.ndarray:
    """Return `function` of each of `names`, with one call per distinct name."""
    codes, unique_names = pd.factorize(np.asarray(names, dtype=object))
    return np.array([function(str(name)) for name in unique_names], dtype=object)[codes]


def allows_human_codes(names: Iterable[str]) -> bool:
    """Return whether the canonical `names` have no number above 26, and do not name X or Z."""
    return not any(
        int(name) > HUMAN_AUTOSOME_COUNT + len(_PLINK_CODE_NAMES)
        if name.isdecimal()
        else name in ("X", "Z")
        for name in pd.unique(np.asarray(names, dtype=object))
    )


def decode_chromosomes(names: Iterable[str], autosome_count: int | None = None) -> np.ndarray:
    """Return the canonical `names` with PLINK's codes decoded.

    If `autosome_count` is None, the codes are human, unless `names` has a number above 26 or
    identifies the X chromosome by name. Every number is then an autosome.
    """
    names = np.asarray(names, dtype=object)
    if autosome_count is None and not allows_human_codes(names):
        return names
    count = autosome_count or HUMAN_AUTOSOME_COUNT
    return map_chromosomes(lambda name: decode_plink_chromosome(name, count), names)
