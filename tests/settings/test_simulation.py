"""Conversion and validation of the simulation flags."""

import pytest

from amdr_dask import InputError
from amdr_dask.settings import SimulationOptions


def test_simulation_options__strings_equal_python_values():
    from_strings = SimulationOptions(cases="10", model="1", ancestries="43,57")
    assert from_strings == SimulationOptions(cases=10, model=1, ancestries=[43, 57])


def test_simulation_options__preserves_python_integers():
    options = SimulationOptions(ancestries=(43, 57), odds_ratio=2, missing="0")
    assert repr((options.ancestries, options.odds_ratio, options.missing)) == "((43, 57), 2, 0.0)"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": 7}, "--model must be one of 1, .*; got 7"),
        ({"cases": 0}, "--cases must be an integer between 1 and 1,999,999; got 0"),
        ({"cases": 1_999_999}, "--cases must be at most 2,000,000 minus --controls"),
        ({"missing": float("nan")}, "--missing must be a number .*; got nan"),
        ({"maf": (0.4, 0.1)}, r"--maf must be a minimum and a maximum .*; got 0\.4,0\.1"),
        ({"model": 1, "order": 3}, "--order must be 2 for --model 1 .*; got 3"),
        ({"model": 1, "prevalence": 0.1}, "--prevalence must be omitted"),
        ({"ancestries": (1, 1), "admixture": True}, "--ancestries .* omitted with --admixture"),
        ({"variants": 5, "linked": 2, "scenario": "additive"}, "--variants must be at least 7"),
        ({"samples": 800}, "--samples 800 does not apply to --trait binary. Replace it with --cas"),
        ({"trait": "survival", "cases": 400}, "--cases 400 .* Replace it with --samples"),
        ({"trait": "survival", "odds_ratio": 2}, "--odds-ratio 2 .* Replace it with --effect-size"),
        ({"trait": "survival", "model": 1, "prevalence": 0.1}, "--prevalence 0.1 does not apply"),
        ({"trait": "quantitative", "censoring": 0}, "--censoring 0 .* specify --trait survival"),
        (
            {"trait": "quantitative", "scenario": "additive", "heritability": 0.5},
            "--heritability must be less than 0.5 .*; got 0.5",
        ),
    ],
)
def test_simulation_options__invalid_keywords(keywords, message):
    with pytest.raises(InputError, match=message):
        SimulationOptions.from_keywords(keywords)
