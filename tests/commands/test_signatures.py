"""The signatures, docstrings and type stub of the public functions."""

import doctest
import inspect
import re

import pytest

import amdr_dask
from amdr_dask import InputError
from amdr_dask.settings import get_command_flags
from scripts.generate_stub import STUB_PATH, build_stub

PUBLIC_CALLABLES = sorted(set(amdr_dask.__all__) - {"AmdrError", "InputError", "Model", "Result"})


@pytest.mark.parametrize("name", [*PUBLIC_CALLABLES, "Model", "Result"])
def test_docstring__examples_pass(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(amdr_dask, name), name):
        runner.run(test)
    assert runner.tries > 0 and runner.failures == 0


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_signature__every_parameter_is_named_typed_and_documented(name):
    target = getattr(amdr_dask, name)
    parameters = inspect.signature(target).parameters
    for parameter in parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation not in (parameter.empty, "Any")
    parameters_section = inspect.getdoc(target).split("Parameters\n")[1].split("\n\n")[0]
    assert re.findall(r"^(\w+) : ", parameters_section, re.MULTILINE) == list(parameters)


@pytest.mark.parametrize("command", ["scan", "run", "mdr", "wrsmdr", "predict", "simulate"])
def test_signature__keywords_equal_flags(command):
    parameters = inspect.signature(getattr(amdr_dask, command)).parameters.values()
    keyword_defaults = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    assert keyword_defaults == {flag.name: flag.default for flag in get_command_flags(command)}


def test_signature__shows_accepted_types_and_command_defaults():
    parameters = inspect.signature(amdr_dask.mdr).parameters
    assert str(parameters["order"]) == "order: 'int | Sequence[int] | str' = (1, 2, 3)"
    assert str(parameters["pheno"]) == "pheno: 'str | Path | None' = None"
    assert inspect.signature(amdr_dask.demo).parameters["permutations"].default == 1000


@pytest.mark.parametrize("name", sorted(set(PUBLIC_CALLABLES) - {"read_result"}))
def test_public_function__unknown_keyword_raises_input_error(name):
    target = getattr(amdr_dask, name)
    required_arguments = {"model": amdr_dask.Model("amdr", (), (), 1.0), "genotypes": "study.bed"}
    arguments = [
        required_arguments[parameter.name]
        for parameter in inspect.signature(target).parameters.values()
        if parameter.default is parameter.empty
    ]
    with pytest.raises(InputError, match="has no option misspelled"):
        target(*arguments, misspelled=1)


def test_stub__is_current():
    assert STUB_PATH.read_text(encoding="utf-8") == build_stub(), "Run `make stub`."
