"""Searches of several phenotypes: results, shared phases, resumption and output directories."""

import os
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import amdr_dask
from amdr_dask import AmdrError, InputError
from amdr_dask.cli import dispatch_command
from amdr_dask.commands.results import regenerate_report
from amdr_dask.execution.dask_executor import DaskExecutor
from amdr_dask.io.allele_counts import convert_counts_to_call_genotype

SAMPLE_COUNT = 240
MISSING_COUNT = 60
OPTIONS = {"top": 2}


def create_dataset(variant_count=8, **columns):
    """v0 is constant where `partial` is known. v1 and v2 interact for `height` and `partial`."""
    generator = np.random.default_rng(0)
    genotypes = generator.binomial(2, 0.4, (variant_count, SAMPLE_COUNT)).astype(np.int8)
    genotypes[0, MISSING_COUNT:] = 0
    genotypes[1, :MISSING_COUNT] = 2 - genotypes[1, :MISSING_COUNT]
    height = 2.0 * genotypes[1] * genotypes[2] + generator.normal(size=SAMPLE_COUNT)
    columns = {
        "disease": generator.integers(0, 2, SAMPLE_COUNT),
        "relapse": generator.integers(0, 2, SAMPLE_COUNT),
        "height": height,
        "partial": np.where(np.arange(SAMPLE_COUNT) < MISSING_COUNT, np.nan, height),
        "days": generator.exponential(100, SAMPLE_COUNT),
        "dose": generator.choice([5, 10, 20], SAMPLE_COUNT),
    } | columns
    call_genotype = convert_counts_to_call_genotype(genotypes)
    return xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), call_genotype),
            "variant_id": ("variants", np.array([f"v{i}" for i in range(variant_count)], object)),
            "sample_id": ("samples", np.array([f"s{i}" for i in range(SAMPLE_COUNT)], object)),
            **{f"sample_{name}": ("samples", values) for name, values in columns.items()},
        }
    )


def read_tables(directory):
    return {path.name: path.read_text() for path in directory.glob("*.tsv")}


@pytest.fixture
def computed_phases(monkeypatch):
    """The names of the phases that run tasks, instead of loading a complete checkpoint."""
    names, run_remaining_tasks = [], DaskExecutor._run_remaining_tasks

    def record_phase(executor, phase, *arguments):
        names.append(phase.name)
        return run_remaining_tasks(executor, phase, *arguments)

    monkeypatch.setattr(DaskExecutor, "_run_remaining_tasks", record_phase)
    return names


@pytest.mark.parametrize(
    ("variant_count", "names", "options"),
    [
        (8, ["partial", "height"], {"factors": "dose"}),
        (14, ["disease", "height"], {"hwe": 0.3, "prune_r2": 0.01, "pcs": 2}),
        (8, ["disease", "partial"], {"interaction": "dose"}),
    ],
)
def test_scan__tables_equal_separate_runs(client, tmp_path, variant_count, names, options):
    dataset, options = create_dataset(variant_count), OPTIONS | options
    results = amdr_dask.scan(dataset, tmp_path / "all", client, pheno_name=names, **options)
    assert list(results) == names
    for name in names:
        amdr_dask.scan(dataset, tmp_path / name, client, pheno_name=name, **options)
        assert read_tables(tmp_path / "all" / name) == read_tables(tmp_path / name)
    assert len({str(result.dropped_variants) for result in results.values()}) == 2


def test_run__shares_preparation_and_writes_usable_results(client, tmp_path, computed_phases):
    dataset, names = create_dataset(), ["disease", "partial", "height"]
    previous_umask = os.umask(0o022)
    try:
        results = amdr_dask.run(dataset, tmp_path, client, pheno_name=names, pcs=1, cv=2, **OPTIONS)
    finally:
        os.umask(previous_umask)
    for suffix in "pack", "components-1":
        assert sum(name.endswith(suffix) for name in computed_phases) == 1
    assert [
        (result.summary["phenotype_type"], result.summary["samples"], result.summary["variants"])
        for result in results.values()
    ] == [("binary", 240, 8), ("quantitative", 180, 7), ("quantitative", 240, 8)]
    assert regenerate_report(tmp_path / "partial").summary["settings"]["pheno_name"] == "partial"
    prediction = amdr_dask.predict(
        tmp_path / "partial/model.json", dataset, None, client, pheno_name="height"
    )
    assert prediction.summary["r2"] > 0.2
    assert "v1 × v2" in (tmp_path / "index.html").read_text()
    with pytest.raises(InputError, match="subdirectory of one"):
        amdr_dask.read_result(tmp_path)
    paths = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert not list(tmp_path.rglob(".work"))


def test_mdr__shared_time_column(client, tmp_path):
    options = {"survival_time": "days", "order": 2, "cv": 2, "permutations": 0}
    names = ["disease", "relapse"]
    results = amdr_dask.mdr(create_dataset(), tmp_path, client, pheno_name=names, **options)
    assert [result.summary["phenotype_type"] for result in results.values()] == ["survival"] * 2
    assert "Best model" in (tmp_path / "index.html").read_text()


def test_scan__resumes_by_phenotype(client, tmp_path, computed_phases, monkeypatch):
    def run_scan(**options):
        computed_phases.clear()
        names = ["height", "disease"]
        return amdr_dask.scan(create_dataset(4), tmp_path, client, pheno_name=names, **options)

    def fail_third_phase(executor, phase, run_phase=DaskExecutor.run_phase):
        if sum(name.startswith("phenotype-2-") for name in computed_phases) == 2:
            raise AmdrError("The workers terminated.")
        return run_phase(executor, phase)

    with monkeypatch.context() as patch, pytest.raises(AmdrError, match="terminated"):
        patch.setattr(DaskExecutor, "run_phase", fail_third_phase)
        run_scan()
    completed_phases = set(computed_phases)
    summary_text = (tmp_path / "height/summary.json").read_text()
    assert not (tmp_path / "index.html").exists()

    run_scan()
    assert computed_phases and not completed_phases.intersection(computed_phases)
    assert run_scan()["disease"].summary["cases"] > 0 and not computed_phases

    (tmp_path / "disease/interactions.tsv").unlink()
    run_scan()
    assert (tmp_path / "disease/interactions.tsv").exists()
    assert (tmp_path / "height/summary.json").read_text() == summary_text

    with pytest.raises(InputError, match="--force"):
        run_scan(top=1)
    run_scan(top=1, force=True)
    assert amdr_dask.read_result(tmp_path / "height").summary["settings"]["top"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pheno_name": ["disease", "constant"]}, "Phenotype 'constant': "),
        ({"pheno_name": ["disease", "absent"]}, "no column 'absent'.*comma"),
        ({"pheno_name": ["disease", "DISEASE"]}, "both denote the column"),
        ({"pheno_name": ["disease", "disease"]}, "lists 'disease' 2 times"),
        ({"pheno_name": ["disease", "height"], "as_published": True}, "'height': --as-published"),
        ({"pheno_name": ["a", "b", "c"], "survival_time": ["x", "y"]}, r"\(3\); got x,y"),
        ({"pheno_name": []}, "non-empty"),
    ],
)
def test_scan__validates_all_phenotypes_first(client, tmp_path, computed_phases, options, message):
    dataset = create_dataset(constant=np.ones(SAMPLE_COUNT))
    with pytest.raises(InputError, match=message):
        amdr_dask.scan(dataset, tmp_path, client, **options)
    assert not computed_phases
    assert not (tmp_path / "disease").exists()


@pytest.mark.parametrize("name", ["index.html", "height", "height/cells.tsv", "height/run.log"])
def test_scan__never_overwrites_user_files(client, tmp_path, computed_phases, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("notes")
    with pytest.raises(InputError, match="would be overwritten"):
        names = ["disease", "height"]
        amdr_dask.scan(create_dataset(), tmp_path, client, pheno_name=names, force=True)
    assert (tmp_path / name).read_text() == "notes" and not computed_phases


def write_phenotype_table(path, names):
    generator = np.random.default_rng(1)
    table = pd.DataFrame(generator.normal(size=(SAMPLE_COUNT, len(names))), columns=names)
    table.insert(0, "IID", [f"s{i}" for i in range(SAMPLE_COUNT)])
    table.to_csv(path, sep="\t", index=False)
    return path


def test_scan__names_are_text_and_other_phenotypes_are_not_predictors(client, tmp_path):
    names = ["../x", "<b>#1%", "v3"]
    path = write_phenotype_table(tmp_path / "traits.tsv", [*names, "age"])
    output_directory, work_directory = tmp_path / "out", tmp_path / "work"
    options = {"pheno": path, "covar": path, "work_dir": work_directory, **OPTIONS}
    amdr_dask.scan(create_dataset(), output_directory, client, pheno_name=names, **options)
    assert set(tmp_path.iterdir()) == {path, output_directory, work_directory}
    page = (output_directory / "index.html").read_text()
    assert "&lt;b&gt;#1%" in page and "<b>#1" not in page
    report_paths = [output_directory / unquote(url) for url in re.findall('<a href="(.*?)"', page)]
    results = [amdr_dask.read_result(path.parent) for path in report_paths]
    assert [result.summary["phenotype_name"] for result in results] == names
    assert results[0].dropped_variants["variant"].tolist() == ["v3"]
    log_text = (output_directory / "run.log").read_text()
    assert set(re.findall("Covariate '(.*?)'", log_text)) == {"age"}


def test_scan__keeps_the_same_duplicate_for_every_phenotype(client):
    dataset = create_dataset(300)
    dataset["call_genotype"][:, -1] = dataset["call_genotype"][:, -2]
    results = amdr_dask.scan(
        dataset, pheno_name=["partial", "disease"], client=client, order=1, top=1
    )
    assert [result.summary["samples"] for result in results.values()] == [179, 239]
    assert len({each.dropped_samples["sample_id"].iloc[-1] for each in results.values()}) == 1


def test_cli__splits_names_at_unescaped_commas(tmp_path):
    create_dataset().to_zarr(tmp_path / "study.zarr")
    path = write_phenotype_table(tmp_path / "traits.tsv", ["weight, kg", "height"])

    def invoke_command(command, names, *flags):
        arguments = [*command, tmp_path / "study.zarr", "--pheno", path, "--pheno-name", names]
        return CliRunner().invoke(dispatch_command, list(map(str, [*arguments, *flags])))

    flags = "--threads", "1", "--out", tmp_path / "out"
    output = invoke_command(["scan"], r"weight\, kg,height", "--dry-run", *flags).output
    assert re.findall("^Phenotype '(.*)'$", output, re.MULTILINE) == ["weight, kg", "height"]
    assert not (tmp_path / "out").exists()
    invoke_command(["scan"], r"weight\, kg", *flags)
    assert amdr_dask.read_result(tmp_path / "out").summary["phenotype_name"] == "weight, kg"
    error = invoke_command(["import"], "a,b", tmp_path / "store.zarr").exception
    assert "import accepts one --pheno-name; got a,b" in str(error)
