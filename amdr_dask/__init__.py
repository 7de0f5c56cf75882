"""Aggregated and weighted-risk-score MDR for whole genomes."""

from importlib import import_module
from typing import Any

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.version import VERSION

__version__ = VERSION

# The module of each public name. It is imported on first access, so that `amdr --help` and workers
# import only what they use. Static analyzers read __init__.pyi instead; see `make stub`.
_PUBLIC_MODULES = {
    "AMDRClassifier": "commands.classifier",
    "AMDRRegressor": "commands.regressor",
    "Model": "results.model",
    "Result": "results.result",
    "demo": "commands.demo",
    "mdr": "commands.searches",
    "open_genotypes": "commands.datasets",
    "predict": "commands.prediction",
    "read_result": "commands.results",
    "run": "commands.searches",
    "scan": "commands.searches",
    "simulate": "commands.simulation",
    "wrsmdr": "commands.searches",
}
__all__ = ["AmdrError", "InputError"]
__all__ += _PUBLIC_MODULES


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC_MODULES])
