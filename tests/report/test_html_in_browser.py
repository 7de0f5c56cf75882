"""Tests of report.html in Chromium: requests, console output, layout, sorting and escaping."""

import shutil

import pytest

import amdr_dask
from amdr_dask.report.html import write_report
from tests.results.example_phenotype_results import (
    build_exposure_result,
    build_phenotype_mdr_result,
    build_phenotype_run_result,
)
from tests.results.example_results import (
    IDS_REQUIRING_ESCAPING,
    build_model_selection_result,
    build_run_result,
)

pytestmark = pytest.mark.integration

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FIND_OVERFLOWING_LABELS_SCRIPT = """[...document.querySelectorAll("svg text")].filter((text) => {
    const label = text.getBoundingClientRect();
    const figure = text.ownerSVGElement.getBoundingClientRect();
    return label.left < figure.left - 1 || label.right > figure.right + 1
        || label.top < figure.top - 1 || label.bottom > figure.bottom + 1;
}).map((text) => text.textContent)"""
LONG_VARIANT_IDS = [f"chr{i}:123456789:ACGTACGTAC:A" for i in range(30)]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # If chromium is not on PATH, Playwright uses the build from `playwright install`.
        executable_path = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def report_loader(browser, tmp_path):
    """A function that opens a result's report. Any other request or page event fails the test."""
    page, events = browser.new_page(), []
    report_url = (tmp_path / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)
    page.on("request", lambda request: events.append(request.url))

    def load_report(result):
        write_report(result, tmp_path)
        page.goto(report_url)
        return page

    yield load_report
    page.close()
    assert events == [report_url]


@pytest.mark.parametrize(
    "build_result",
    [
        lambda: build_run_result(0),
        lambda: build_run_result(2000, (2, 3)),
        lambda: build_run_result(9, (2, 5), LONG_VARIANT_IDS),
        lambda: build_model_selection_result("mdr"),
        lambda: build_model_selection_result("wrsmdr"),
        lambda: build_phenotype_run_result("quantitative", 8, (1, 2, 3)),
        lambda: build_phenotype_mdr_result("survival"),
        lambda: build_exposure_result("survival", LONG_VARIANT_IDS[:9], 3 * LONG_VARIANT_IDS[0]),
    ],
    ids=[
        *("0_significant", "2000_significant", "long_ids", "mdr", "wrsmdr"),
        *("quantitative", "survival", "exposure"),
    ],
)
def test_report__no_overflow(report_loader, build_result):
    page = report_loader(build_result())
    page.evaluate("document.querySelectorAll('details').forEach((details) => details.open = true)")
    assert page.evaluate(FIND_OVERFLOWING_LABELS_SCRIPT) == []
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_report__sorts_numerically(report_loader):
    table = report_loader(build_run_result(30)).locator("#table-interactions")

    def sort_column(heading):
        column_number = table.locator("th").all_inner_texts().index(heading) + 1
        table.locator(f"th:nth-child({column_number}) button").click()
        return table.locator(f"td:nth-child({column_number})").all_inner_texts()

    sample_counts = sort_column("Samples")
    assert (sample_counts[0], sample_counts[-1]) == ("990", "1,000")
    ascending, descending = ([float(text) for text in sort_column("p")] for _ in range(2))
    assert ascending == sorted(ascending) == descending[::-1]
    assert ascending[0] == 1e-30


def test_report__missing_values_sort_last(report_loader):
    table = report_loader(build_model_selection_result("mdr")).locator("#table-models")
    for _ in range(2):
        table.get_by_role("button", name="Overall p").click()
        assert table.locator("td:last-child").all_inner_texts() == ["0.001", *"––––"]


def test_report__filters_rows(report_loader):
    result = build_run_result(30)
    expected = " × ".join(result.interactions.loc[5, ["variant_1", "variant_2"]])
    table = report_loader(result).locator("#table-interactions")
    table.locator("input").fill(expected.upper())
    assert table.locator("tbody tr:visible td:first-child").all_inner_texts() == [expected]


def test_report__escapes_ids_warnings_and_settings(report_loader):
    result = build_run_result(20, (2, 3), IDS_REQUIRING_ESCAPING)
    result.summary["warnings"] = [IDS_REQUIRING_ESCAPING[1]]
    result.summary["settings"]["factors"] = IDS_REQUIRING_ESCAPING
    page = report_loader(result)
    assert page.locator("img, #injected").count() == 0
    assert page.locator("script").count() == 1
    displayed_ids = page.locator("#table-main_effects td:first-child").all_inner_texts()
    assert displayed_ids[:-1] == IDS_REQUIRING_ESCAPING[:-1]
    assert IDS_REQUIRING_ESCAPING[1] in page.locator(".warning").inner_text()


def test_report__escapes_gene_names_end_to_end(report_loader, tmp_path):
    dataset = amdr_dask.simulate(variants=8, scenario="additive", heritability=0.3).dataset
    dataset["variant_id"] = ("variants", IDS_REQUIRING_ESCAPING)
    loci = zip(dataset["variant_contig"].values, dataset["variant_position"].values, strict=True)
    bed_lines = (
        f"{contig_index + 1}\t{position - 1}\t{position}\t<img/src=G{i}>\n"
        for i, (contig_index, position) in enumerate(loci)
    )
    (tmp_path / "genes.bed").write_text("".join(bed_lines))
    page = report_loader(amdr_dask.run(dataset, genes=tmp_path / "genes.bed", cv=2))
    assert page.locator("img, #injected").count() == 0
    assert page.locator("#figure-network text", has_text="<img/src=G").count() == 4
    assert page.locator("#figure-roc svg").is_visible()
