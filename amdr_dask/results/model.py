"""The fitted risk model of A-MDR, MDR or WRSMDR, and its serialization as model.json."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.term_scores import compute_term_scores
from amdr_dask.storage import write_atomic

FORMAT_NAME = "amdr-dask model"
FORMAT_VERSION = 2
BINARY_FORMAT_VERSION = 1
"""Every release reads a binary model. One that knows only this version refuses the other types."""
TRANSFORMS = ("rank", "none")
METHODS = ("amdr", "mdr", "wrsmdr")


@dataclass(frozen=True)
class Variant:
    """A variant whose genotypes count `allele_1`, or a factor whose genotypes index `levels`."""

    id: str
    chrom: str
    pos: int
    allele_0: str
    allele_1: str
    frequency: float
    levels: tuple[str, ...] = ()
    source_id: str = ""
    """The ID in the training file, if `id` replaced it because it was not unique."""

    def __post_init__(self) -> None:
        if self.levels or self.source_id in (self.id, "."):
            object.__setattr__(self, "source_id", "")

    @property
    def genotypes(self) -> tuple[str, ...]:
        """The labels of genotypes 0, 1 and 2. A two-level factor has two labels."""
        if self.levels:
            return self.levels
        allele_0, allele_1 = self.allele_0, self.allele_1
        if not (allele_0 or allele_1):
            return "0", "1", "2"
        return f"{allele_0}/{allele_0}", f"{allele_0}/{allele_1}", f"{allele_1}/{allele_1}"


@dataclass(frozen=True)
class Term:
    """The contribution of one combination of variants to the score.

    Attributes
    ----------
    variants : tuple of int
        Indices into `Model.variants`.
    values : tuple of float
        The contribution of each of the ``3 ** len(variants)`` genotype cells. The genotype of the
        last variant varies fastest.
    missing : float
        The contribution for a sample with a missing genotype at any of the variants.
    """

    variants: tuple[int, ...]
    values: tuple[float, ...]
    missing: float


@dataclass(frozen=True)
class Model:
    """A fitted risk model, whose score is a sum of terms.

    `run`, `mdr` and `wrsmdr` return one as `Result.model`, and `predict` applies it.

    Attributes
    ----------
    method : {"amdr", "mdr", "wrsmdr"}
        The method that fitted the model.
    variants : tuple of Variant
        The variants and factors that the terms refer to.
    terms : tuple of Term
        One lookup table from genotype cell to score for each combination.
    cutoff : float
        A sample with a score of at least `cutoff` is predicted to be a case. Infinite if no
        score predicts a case, or if the phenotype is not binary.
    alpha : float or None
        The significance threshold that selected the terms (A-MDR only).
    prevalence : float or None
        The assumed disease prevalence (WRSMDR only).
    phenotype_type : {"binary", "quantitative", "survival"}
        The type of the training phenotype. A higher score predicts a case, a higher value, or an
        earlier event.
    transform : {"rank", "none"} or None
        The transform under which a quantitative phenotype was analyzed.
    intercept, slope : float or None
        For a quantitative phenotype, the least-squares line from the score to the phenotype in
        its own units, which `predict_values` applies.

    Examples
    --------
    >>> import numpy as np
    >>> from amdr_dask.results.model import Model, Term, Variant
    >>> variant = Variant("rs1", "1", 1500, allele_0="A", allele_1="G", frequency=0.25)
    >>> recessive_term = Term(variants=(0,), values=(0.0, 0.0, 1.0), missing=0.0625)
    >>> model = Model("amdr", (variant,), (recessive_term,), cutoff=1.0)
    >>> model.score(np.array([[0, 1, 2, -1]], dtype=np.int8)).tolist()
    [0.0, 0.0, 1.0, 0.0625]
    """

    method: str
    variants: tuple[Variant, ...]
    terms: tuple[Term, ...]
    cutoff: float = math.inf
    alpha: float | None = None
    prevalence: float | None = None
    phenotype_type: PhenotypeType = PhenotypeType.BINARY
    transform: str | None = None
    intercept: float | None = None
    slope: float | None = None

    def score(self, calls: GenotypeMatrix) -> Float64Array:
        """Compute the score of each sample.

        Parameters
        ----------
        calls : numpy.ndarray of int8, shape (variants, samples)
            Counts of `allele_1` (level indices for a factor) in the order of `variants`, with -1
            for a missing genotype. Use `predict` to match variants and align alleles.

        Returns
        -------
        numpy.ndarray of float64, shape (samples,)
        """
        scores = np.zeros(calls.shape[1])
        for term in self.terms:
            term_genotypes = calls[list(term.variants)]
            scores += compute_term_scores(term_genotypes, np.array(term.values), term.missing)
        return scores

    def predict_values(self, scores: Float64Array) -> Float64Array:
        """Convert scores to the units of a quantitative phenotype.

        Parameters
        ----------
        scores : numpy.ndarray of float64
            The result of `score`.

        Returns
        -------
        numpy.ndarray of float64
            ``intercept + slope * scores``.

        Raises
        ------
        InputError
            If `phenotype_type` is not quantitative.
        """
        if self.intercept is None or self.slope is None:
            raise InputError(
                f"predict_values requires a quantitative model; got a {self.phenotype_type} one. "
                "Use its scores."
            )
        return self.intercept + self.slope * scores

    def save(self, path: Path | str) -> None:
        """Write the model as JSON, with one variant or term per line.

        Parameters
        ----------
        path : pathlib.Path or str
            The destination, which is replaced atomically.
        """
        fields = {key: _format_json(value) for key, value in self._serialize_header().items()}
        fields |= {
            "variants": _format_json_array([_serialize_variant(item) for item in self.variants]),
            "terms": _format_json_array([self._serialize_term(term) for term in self.terms]),
        }
        body = ",\n".join(f'  "{key}": {value}' for key, value in fields.items())
        write_atomic(Path(path), f"{{\n{body}\n}}\n")

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        """Read a model from a model.json file.

        Parameters
        ----------
        path : pathlib.Path or str
            A file written by `save`, `amdr run`, `amdr mdr` or `amdr wrsmdr`.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If the file is unreadable, invalid, or has a newer format version.
        """
        resolution = "Specify a model.json written by `amdr run`, `amdr mdr` or `amdr wrsmdr`."
        try:
            document = json.loads(Path(path).read_bytes())
            if isinstance(document, dict) and document.get("format") == FORMAT_NAME:
                if int(document["version"]) <= FORMAT_VERSION:
                    return _parse_model(document)
                problem = f"has format version {document['version']}, newer than {FORMAT_VERSION}"
                resolution = "Upgrade amdr-dask."
            else:
                problem = f'is not an amdr-dask model (it has no entry "format": "{FORMAT_NAME}")'
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
        except KeyError as error:
            problem = f"is invalid ({error} is missing)"
        except (TypeError, ValueError) as error:
            problem = f"is invalid ({error})"
        raise InputError(f"{path} {problem}. {resolution}")

    def _serialize_header(self) -> dict[str, Any]:
        header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "method": self.method}
        if self.phenotype_type == PhenotypeType.BINARY:
            return header | {
                "version": BINARY_FORMAT_VERSION,
                # JSON has no infinity: null means that no score predicts a case.
                "cutoff": self.cutoff if math.isfinite(self.cutoff) else None,
                "alpha": self.alpha,
                "prevalence": self.prevalence,
            }
        header |= {"phenotype_type": self.phenotype_type, "alpha": self.alpha}
        if self.phenotype_type == PhenotypeType.SURVIVAL:
            return header
        return header | {
            "transform": self.transform,
            "intercept": self.intercept,
            "slope": self.slope,
        }

    def _serialize_term(self, term: Term) -> dict[str, Any]:
        variants = [self.variants[index] for index in term.variants]
        # None pads a two-level factor to three genotypes.
        cells = product(*((*variant.genotypes, None)[:3] for variant in variants))
        high_risk_mask = (value > (self.prevalence or 0) for value in term.values)
        return {
            "variants": [variant.id for variant in variants],
            # Informational: scoring uses only "values".
            "high_risk": [cell for cell in compress(cells, high_risk_mask) if None not in cell],
            "values": term.values,
            "missing": term.missing,
        }


def _serialize_variant(variant: Variant) -> dict[str, Any]:
    frequency = variant.frequency if math.isfinite(variant.frequency) else None
    entry = asdict(variant) | {"frequency": frequency}
    if not variant.source_id:
        del entry["source_id"]
    return entry


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=np.generic.item)


def _format_json_array(items: list[dict[str, Any]]) -> str:
    return "[" + ",".join(f"\n    {_format_json(item)}" for item in items) + "\n  ]"


def _parse_model(document: dict[str, Any]) -> Model:
    method = _parse_choice(document, "method", METHODS)
    variants = tuple(_parse_variant(entry) for entry in document["variants"])
    index_by_id = {variant.id: index for index, variant in enumerate(variants)}
    for index, variant in enumerate(variants):
        if index_by_id[variant.id] != index:
            raise ValueError(f"duplicate variant ID {variant.id!r}")
    terms = tuple(
        _parse_term(entry, term_number, index_by_id)
        for term_number, entry in enumerate(document["terms"], 1)
    )
    phenotype_type = PhenotypeType.BINARY
    if int(document["version"]) > BINARY_FORMAT_VERSION:
        phenotype_type = PhenotypeType(_parse_choice(document, "phenotype_type", PhenotypeType))
    alpha = _parse_optional_number(document, "alpha")
    model = Model(method, variants, terms, alpha=alpha, phenotype_type=phenotype_type)
    if phenotype_type is PhenotypeType.SURVIVAL:
        return model
    if phenotype_type is PhenotypeType.QUANTITATIVE:
        intercept, slope = float(document["intercept"]), float(document["slope"])
        if not math.isfinite(intercept + slope):
            raise ValueError(f"intercept and slope must be finite; got {intercept} and {slope}")
        transform = _parse_choice(document, "transform", TRANSFORMS)
        return replace(model, transform=transform, intercept=intercept, slope=slope)
    cutoff = math.inf if document["cutoff"] is None else float(document["cutoff"])
    if math.isnan(cutoff):
        raise ValueError("cutoff must be a number or null; got NaN")
    return replace(model, cutoff=cutoff, prevalence=_parse_optional_number(document, "prevalence"))


def _parse_choice(document: dict[str, Any], key: str, choices: Iterable[str]) -> str:
    if document[key] not in list(choices):
        raise ValueError(f"{key} must be one of {', '.join(choices)}; got {document[key]!r}")
    return str(document[key])


def _parse_optional_number(document: dict[str, Any], key: str) -> float | None:
    return None if document[key] is None else float(document[key])


def _parse_variant(entry: dict[str, Any]) -> Variant:
    variant = Variant(
        id=str(entry["id"]),
        chrom=str(entry["chrom"]),
        pos=int(entry["pos"]),
        allele_0=str(entry["allele_0"]),
        allele_1=str(entry["allele_1"]),
        frequency=math.nan if entry["frequency"] is None else float(entry["frequency"]),
        levels=tuple(map(str, entry["levels"])),
        source_id=str(entry.get("source_id", "")),
    )
    if variant.frequency < 0 or variant.frequency > 1:
        raise ValueError(
            f"the frequency of {variant.id!r} must be between 0 and 1; got {variant.frequency}"
        )
    return variant


def _parse_term(entry: dict[str, Any], term_number: int, index_by_id: dict[str, int]) -> Term:
    term = Term(
        variants=tuple(index_by_id[variant_id] for variant_id in entry["variants"]),
        values=tuple(map(float, entry["values"])),
        missing=float(entry["missing"]),
    )
    if not term.variants:
        raise ValueError(f"term {term_number} has no variants")
    cell_count = 3 ** len(term.variants)
    if len(term.values) != cell_count or not math.isfinite(sum(term.values, term.missing)):
        raise ValueError(
            f"term {term_number} requires a finite value for each of its {cell_count} cells"
        )
    return term
