"""The subdirectory names of phenotypes."""

import pytest

from amdr_dask.errors import InputError
from amdr_dask.results.phenotype_directories import assign_directory_names


def test_assign_directory_names__retains_safe_names():
    names = ["LDL", "weight (kg), 2020", "größe", "a.b"]
    assert list(assign_directory_names(names, []).values()) == names


def test_assign_directory_names__replaces_unsafe_and_colliding_names():
    names = ["../x", "..", "a/b", "a\\b", "a\nb", "bmi", "BMI", "\u00e9", "e\u0301", "x" * 300]
    names += ["INDEX.html", "run.log", "summary.json", "figures", ".work", "-rf"]
    directory_names = list(assign_directory_names(names, ["run.log"]).values())
    assert len({name.casefold() for name in directory_names}) == len(names)
    assert not set(directory_names) & set(names)
    for name in directory_names:
        assert name[0] not in ".-" and not set(name) & set("/\\\n") and len(name.encode()) < 255


def test_assign_directory_names__rejects_name_equal_to_a_replacement():
    replacement = assign_directory_names(["a/b"], [])["a/b"]
    with pytest.raises(InputError, match=replacement):
        assign_directory_names(["a/b", replacement], [])
