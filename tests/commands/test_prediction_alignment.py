"""`predict` scores the model's own variants and alleles, or stops with a message."""

import json

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.errors import InputError

SAMPLE_COUNT = 1000
COUNT_FIELDS = np.array(["0/0", "0/1", "1/1", "./."])


def simulate_genotypes(frequency, variant_count=1, seed=0):
    return np.random.default_rng(seed).binomial(2, frequency, (variant_count, SAMPLE_COUNT))


FIRST, SECOND, UNRELATED = simulate_genotypes(0.39, 3)
EXPECTED_SCORES = (FIRST + 3 * SECOND).tolist()
# The two alternate alleles of a site at which FIRST counts either of them.
FIRST_C = np.random.default_rng(1).binomial(FIRST, 0.5)
FIRST_G = FIRST - FIRST_C


@pytest.fixture
def predict(tmp_path, client):
    """A function that scores VCF `records`, or a table, with one term for each model variant.

    Variants and records are "chrom pos id allele_0 allele_1". Term `i` adds `3**i` per allele.
    """

    def run_prediction(model_variants, records, frequency=0.39, **options):
        variants = []
        for fields in map(str.split, model_variants):
            chrom, position, variant_id, *alleles = (field.strip(".") for field in fields)
            variant = {"id": variant_id, "chrom": chrom, "pos": int(position), "levels": []}
            variant |= dict(zip(("allele_0", "allele_1", "source_id"), alleles, strict=False))
            variants.append(variant | {"frequency": frequency})
        terms = [
            {"variants": [variant["id"]], "values": [0, 3**i, 2 * 3**i], "missing": 0.5}
            for i, variant in enumerate(variants)
        ]
        model = {"format": "amdr-dask model", "version": 1, "method": "amdr", "cutoff": 2}
        model |= {"alpha": None, "prevalence": None, "variants": variants, "terms": terms}
        (tmp_path / "model.json").write_text(json.dumps(model))
        if isinstance(records, pd.DataFrame):
            records.to_csv(path := tmp_path / "new.csv", index=False)
        else:
            write_vcf(records, path := tmp_path / "new.vcf")
        return amdr_dask.predict(tmp_path / "model.json", path, client=client, **options)

    return run_prediction


def write_vcf(records, path):
    """Write `records`, which map the site fields, optionally with FILTER, to allele counts."""
    lines = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={chrom}>" for chrom in (1, 2)),
        '##FILTER=<ID=LowQual,Description="Low quality">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
        + "\t".join(f"S{i}" for i in range(SAMPLE_COUNT)),
    ]
    for site, genotypes in records.items():
        fields = [*site.split(), "."]
        lines.append("\t".join([*fields[:5], ".", fields[5], ".", "GT", *COUNT_FIELDS[genotypes]]))
    path.write_text("\n".join(lines) + "\n")


def get_scores(result):
    return result.risk_scores["score"].tolist()


def get_warnings(result):
    return " ".join(result.summary["warnings"])


@pytest.mark.parametrize(
    ("model_variant", "records"),
    [
        ("1 100 rs1 CT C", {"1 100 . C CT": UNRELATED, "1 100 . CT C": FIRST}),
        ("1 100 rs1 CT C", {"1 100 rs1 C CT": UNRELATED, "1 100 rs1 CT C": FIRST}),
        ("1 100 rs1 CT C", {"1 100 rs9 CT C": UNRELATED, "1 100 rs1 C CT": 2 - FIRST}),
        ("1 100 1:100:CT:C CT C", {"1 100 1:100:CT:C C CT": 2 - FIRST}),
        ("1 100 rs1 A C,G", {"1 100 rs1 A C": FIRST_C, "1 100 rs1 A G": FIRST_G}),
        ("1 100 rs1 A C,G", {"1 100 . C A": 2 - FIRST_C, "1 100 . A G": FIRST_G}),
        ("1 100 rs1 A C,T", {"1 100 . T G": FIRST_C, "1 100 . T A": FIRST_G}),
        ("1 100 rs1 AT GT,A", {"1 100 . A G": FIRST_C, "1 100 . AT A": FIRST_G}),
        (
            "1 100 rs1 A C,G",
            {"1 100 . A AT": UNRELATED, "1 100 . A C": FIRST_C, "1 100 . A G": FIRST_G},
        ),
        ("1 100 rs1 C A,G", {"1 100 . A G": FIRST_G, "1 100 . A C": 2 - FIRST}),
        ("1 100 rs1 A G", {"1 100 rs777 A G": FIRST}),
    ],
    ids=[
        *("indel_pair", "indel_pair_with_one_id", "swapped_indel_id", "swapped_indel_allele_id"),
        *("split", "split_swapped", "split_other_strand", "split_trimmed", "split_beside_indel"),
        *("split_major_alternate", "renamed"),
    ],
)
def test_predict__selects_rows_of_site(predict, model_variant, records):
    result = predict([model_variant, "2 200 rs2 A G"], records | {"2 200 rs2 A G": SECOND})
    assert get_scores(result) == EXPECTED_SCORES
    assert result.summary["warnings"] == []


@pytest.mark.parametrize(
    ("model_variant", "records", "outcome"),
    [
        ("1 100 rs1 CT C", {"1 100 rs9 C CT": UNRELATED, "2 200 rs2 A G": SECOND}, "ambiguous"),
        ("1 100 1:100 CT C", {"1 100 1:100 C CT": UNRELATED, "2 200 rs2 A G": SECOND}, "ambiguous"),
        ("1 100 rs1 A C,G", {"1 100 rs1 A C": FIRST_C, "2 200 rs2 A G": SECOND}, "mismatch"),
        ("1 100 rs1 A G", {"1 100 rs9 T C": UNRELATED, "2 277 rs2 A G": SECOND}, "absent"),
        ("1 100 1:100 A G", {"1 100 1:100 A G": UNRELATED, "2 277 rs2 A G": SECOND}, "absent"),
        ("1 100 rs1 A G", {"1 100 rs1 A G LowQual": FIRST, "2 200 rs2 A G": SECOND}, "absent"),
    ],
    ids=["insertion", "position_id", "lost_allele", "other_build", "other_build_id", "filter"],
)
def test_predict__does_not_score_other_variant(predict, model_variant, records, outcome):
    result = predict([model_variant, "2 200 rs2 A G"], records)
    assert get_scores(result) == (0.5 + 3 * SECOND).tolist()
    assert result.summary["alignment"][outcome] == [model_variant.split()[2]]


def test_predict__keep_filtered(predict):
    model_variants = ["1 100 rs1 A G", "2 200 rs2 A G"]
    records = {"1 100 rs1 A G LowQual": FIRST, "2 200 rs2 A G": SECOND}
    assert "FILTER" in predict(model_variants, records).dropped_variants["reason"].item()
    assert get_scores(predict(model_variants, records, keep_filtered=True)) == EXPECTED_SCORES


@pytest.mark.parametrize("model_variant", ["1 100 rs1 A G", "1 100 1:100:A:G A G rs1"])
def test_predict__finds_repeated_id_on_other_build(predict, model_variant):
    records = {"1 177 rs1 A T": FIRST_C, "1 177 rs1 A G": FIRST, "2 277 rs2 A G": SECOND}
    assert get_scores(predict([model_variant, "2 200 rs2 A G"], records)) == EXPECTED_SCORES


def test_predict__shifted_indel_is_not_other_build(predict):
    records = {"1 99 rs1 CT C": FIRST, "2 200 . A G": SECOND}
    assert get_scores(predict(["1 100 rs1 CT C", "2 200 rs2 A G"], records)) == EXPECTED_SCORES


def test_predict__samples_without_calls_are_not_scored(predict, tmp_path):
    sample_indices = np.arange(SAMPLE_COUNT)
    records = {
        "1 100 rs1 A G": np.where(sample_indices < 200, -1, FIRST),
        "2 200 rs2 A G": np.where(sample_indices < 150, -1, SECOND),
    }
    phenotypes = pd.DataFrame(
        {"IID": [f"S{i}" for i in sample_indices], "status": SECOND.clip(0, 1)}
    )
    phenotypes.to_csv(tmp_path / "pheno.csv", index=False)
    result = predict(
        ["1 100 rs1 A G", "2 200 rs2 A G"],
        records,
        pheno=tmp_path / "pheno.csv",
        out=tmp_path / "o",
    )
    expected = [*[np.nan] * 150, *(0.5 + 3 * SECOND[150:200]), *EXPECTED_SCORES[200:]]
    np.testing.assert_array_equal(get_scores(result), expected)
    assert [result.summary[key] for key in ("people", "unscored", "auc")] == [850, 150, 1]
    assert result.summary["call_rate"] == pytest.approx(0.825)
    assert "is 82.5%, and under 95% at 'rs1 (80.0%)', 'rs2 (85.0%)'" in get_warnings(result)
    assert "S0\tNA\n" in (tmp_path / "o/risk_scores.tsv").read_text()
    for text in str(result), (tmp_path / "o/report.html").read_text():
        assert "Samples: 1,000 read, 850 used, 150 dropped" in text


@pytest.mark.parametrize(
    ("alleles", "frequency"), [("A G", 0.39), ("A T", 0.39), ("A G", 0.1), ("A G", 0.75)]
)
def test_predict__rejects_homozygous_reference_written_as_missing(predict, alleles, frequency):
    genotypes = simulate_genotypes(frequency, 2)
    records = {
        f"1 {i + 1}00 rs{i + 1} {alleles}": np.where(row == 0, -1, row)
        for i, row in enumerate(genotypes)
    }
    with pytest.raises(InputError, match=r"'rs1', 'rs2' contradict.*--missing-to-ref"):
        predict(list(records), records, frequency)


@pytest.mark.parametrize(
    "genotypes",
    [
        np.where(UNRELATED == 0, -1, FIRST),
        np.where(UNRELATED == 0, -1, simulate_genotypes(0.62)[0]),
        np.where(UNRELATED == 0, -1, 2 * (FIRST == 0)),
        simulate_genotypes(0.1)[0],
    ],
    ids=["random_missingness", "other_ancestry_with_missingness", "inbred", "other_ancestry"],
)
def test_predict__accepts_plausible_genotype_frequencies(predict, genotypes):
    result = predict(["1 100 rs1 A G"], {"1 100 rs1 A G": genotypes})
    np.testing.assert_array_equal(get_scores(result), np.where(genotypes < 0, np.nan, genotypes))


def test_predict__rejects_contradicting_allele_frequencies(predict):
    records = {"1 100 rs1 A G": 0 * FIRST, "2 200 rs2 A G": SECOND}
    with pytest.raises(InputError, match=r"contradict the model's at 'rs1 \(0.00 for 0.39\)'\."):
        predict(list(records), records)


def build_unanchored_input(genotypes, is_count_table):
    """Return the model variants and the records of A/T variants or of a count table."""
    if is_count_table:
        variant_ids = [f"rs{i}" for i in range(len(genotypes))]
        table = pd.DataFrame(genotypes.T, columns=variant_ids)
        return [f". 0 {variant_id} . ." for variant_id in variant_ids], table
    records = {f"1 {i + 1}00 rs{i} A T": row for i, row in enumerate(genotypes)}
    return list(records), records


@pytest.mark.parametrize("is_count_table", [False, True])
@pytest.mark.parametrize(("frequency", "is_reversed"), [(0.45, False), (0.2, False), (0.2, True)])
def test_predict__pooled_frequencies_decide_orientation(
    predict, is_count_table, frequency, is_reversed
):
    genotypes = simulate_genotypes(frequency, 6)
    inputs = build_unanchored_input(2 - genotypes if is_reversed else genotypes, is_count_table)
    assert get_scores(predict(*inputs, frequency)) == (3 ** np.arange(6) @ genotypes).tolist()


@pytest.mark.parametrize("is_count_table", [False, True])
@pytest.mark.parametrize(
    ("genotypes", "frequency", "allele_coding"),
    [
        (simulate_genotypes(0.61, 2), 0.39, "same"),
        (simulate_genotypes(0.77, 2), 0.24, "same"),
        (simulate_genotypes(0.7).repeat(8, 0), 0.3, "same"),
        (simulate_genotypes(0.2, 2), 0.5, "same"),
        (simulate_genotypes(0.45, 6), 0.45, "reversed"),
        (simulate_genotypes(0.46, 2), 0.46, "reversed"),
    ],
    ids=["other_ancestry", "strong_drift", "drift_in_ld", "neither_fits", "six_swaps", "two_swaps"],
)
def test_predict__ambiguous_coding_requires_allele_coding(
    predict, is_count_table, genotypes, frequency, allele_coding
):
    file_genotypes = 2 - genotypes if allele_coding == "reversed" else genotypes
    inputs = build_unanchored_input(file_genotypes, is_count_table)
    with pytest.raises(InputError, match=r"ambiguous at 'rs0'.*--allele-coding same.*reversed"):
        predict(*inputs, frequency)
    result = predict(*inputs, frequency, allele_coding=allele_coding)
    assert get_scores(result) == (3 ** np.arange(len(genotypes)) @ genotypes).tolist()


@pytest.mark.parametrize(
    ("genotypes", "frequency"),
    [
        (simulate_genotypes(0.52, 2), 0.48),
        (simulate_genotypes(0.48, 2), 0.48),
        (np.where(np.arange(SAMPLE_COUNT) < 10, simulate_genotypes(0.3, 2), -1), 0.3),
    ],
    ids=["reversed", "same", "few_samples"],
)
def test_predict__rejects_unconfirmed_strand(predict, genotypes, frequency):
    with pytest.raises(InputError, match="--allele-coding"):
        predict(*build_unanchored_input(genotypes, False), frequency)


def test_predict__labeled_model_does_not_reverse_count_table_of_other_ancestry(predict):
    genotypes = simulate_genotypes(0.65, 2)
    inputs = ["1 100 rs0 A G", "2 200 rs1 A G"], build_unanchored_input(genotypes, True)[1]
    with pytest.raises(InputError, match="--allele-coding"):
        predict(*inputs, 0.35)
    assert get_scores(predict(*inputs, 0.35, allele_coding="same")) == ([1, 3] @ genotypes).tolist()


def test_predict__allele_coding_does_not_override_labels(predict):
    records = {"1 100 rs1 A T": 2 - FIRST, "2 200 rs2 A G": SECOND}
    assert get_scores(predict(list(records), records, allele_coding="reversed")) == EXPECTED_SCORES


def test_predict__uninformative_frequencies_retain_coding(predict):
    genotypes = simulate_genotypes(0.5, 2)
    result = predict(*build_unanchored_input(genotypes, True), 0.5)
    assert get_scores(result) == ([1, 3] @ genotypes).tolist()
    assert "used as coded" in get_warnings(result)
