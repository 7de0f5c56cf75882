"""The numbers of samples and variants that a command read, used and dropped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amdr_dask.results.network import replace_control_characters

MAX_DROPPED_FRACTION = 0.1
"""A larger fraction of dropped samples or variants is a warning."""


@dataclass(frozen=True)
class RecordCounts:
    """The counts of one record type. `label` is its plural name, such as "samples"."""

    label: str
    used_count: int
    dropped_counts: Mapping[str, int]
    """By exclusion reason."""

    @property
    def dropped_count(self) -> int:
        return sum(self.dropped_counts.values())

    @property
    def read_count(self) -> int:
        return self.used_count + self.dropped_count

    def format_counts(self) -> str:
        """Return a sentence such as "Samples: 9 read, 8 used, 1 dropped (status unknown: 1)."."""
        text = (
            f"{self.label.capitalize()}: {self.read_count:,} read, {self.used_count:,} used, "
            f"{self.dropped_count:,} dropped"
        )
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped_counts.items())
        return replace_control_characters(f"{text} ({reasons})." if reasons else f"{text}.")

    def build_warnings(self) -> list[str]:
        """Return one warning if over `MAX_DROPPED_FRACTION` of the records were dropped."""
        if self.dropped_count <= MAX_DROPPED_FRACTION * self.read_count:
            return []
        reason, count = max(self.dropped_counts.items(), key=lambda item: item[1])
        return [
            f"{self.dropped_count:,} of {self.read_count:,} {self.label} "
            f"({self.dropped_count / self.read_count:.1%}) were dropped. The most frequent reason "
            f"is: {replace_control_characters(reason)} ({count:,})."
        ]


def get_record_counts(summary: dict[str, Any]) -> list[RecordCounts]:
    """Return the sample counts and the variant counts of a result's `summary`.

    The list is empty if `summary` does not record exclusions.
    """
    if "filtered" not in summary:
        return []
    dropped_counts: dict[str, dict[str, int]] = {"people": {}, "variants": {}}
    for entry in summary["filtered"]:
        if entry["count"]:
            dropped_counts[entry["what"]][entry["reason"]] = entry["count"]
    is_prediction = "model_variants" in summary
    # Earlier releases did not record `samples`.
    sample_count = summary.get("people" if is_prediction else "samples")
    if sample_count is None:
        sample_count = summary["cases"] + summary["controls"]
    variant_label = "model variants" if is_prediction else "variants"
    return [
        RecordCounts("samples", sample_count, dropped_counts["people"]),
        RecordCounts(variant_label, summary["variants"], dropped_counts["variants"]),
    ]
