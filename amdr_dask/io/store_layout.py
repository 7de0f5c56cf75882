"""The keys, arrays and attributes of a store that `amdr import` writes."""

import re

FORMAT_VERSION = 1
VCF_ZARR_VERSION = "0.5"
PROVENANCE_ATTRIBUTE = "amdr"
"""The group attribute with the format version, origin and notes."""
IMPORT_MARKER_KEY = ".importing"
"""Exists from the start of an import until it is committed."""
STAGING_DIRECTORY = ".parts"
"""Contains one metadata file per completed partition, and any intermediate genotype blocks."""
REPLACEMENT_DIRECTORY = ".replacement"
"""Contains the store that will replace this one, until that store is complete."""

ARRAY_DIMENSIONS = {
    "call_genotype": ("variants", "samples", "ploidy"),
    "call_genotype_mask": ("variants", "samples", "ploidy"),
    "column_id": ("columns",),
    "contig_id": ("contigs",),
    "filter_id": ("filters",),
    "region_index": ("region_index_values", "region_index_fields"),
    "sample_column": ("samples", "columns"),
    "sample_family_id": ("samples",),
    "sample_id": ("samples",),
    "sample_member_id": ("samples",),
    "source_contig_id": ("source_contigs",),
    "variant_allele": ("variants", "alleles"),
    "variant_contig": ("variants",),
    "variant_filter": ("variants", "filters"),
    "variant_id": ("variants",),
    "variant_length": ("variants",),
    "variant_position": ("variants",),
    "variant_quality": ("variants",),
    "variant_source_contig": ("variants",),
    "variant_source_id": ("variants",),
}
"""Every array that an import can write."""

_IMPORTED_KEY_PATTERN = re.compile(
    rf"""({re.escape(REPLACEMENT_DIRECTORY)}/)?
    ( \.zgroup | \.zattrs | \.zmetadata | {re.escape(IMPORT_MARKER_KEY)}
    | {re.escape(STAGING_DIRECTORY)}/\d+\.(\d+|json)
    | ({"|".join(ARRAY_DIMENSIONS)})/(\.zarray|\.zattrs|\d+(\.\d+)*)
    )(\.[0-9a-f]+\.partial)?""",
    re.VERBOSE,
)


def is_imported_key(key: str) -> bool:
    """Return whether an import can have written `key`, a path relative to the store."""
    return _IMPORTED_KEY_PATTERN.fullmatch(key) is not None
