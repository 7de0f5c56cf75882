"""The `amdr` command: parses the flags, calls the function of the same name, prints a summary."""

import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import amdr_dask
from amdr_dask.errors import AmdrError, InputError
from amdr_dask.logs import NOTICE, redact_credentials
from amdr_dask.settings import (
    ExecutionOptions,
    Flag,
    format_flag_name,
    format_flag_value,
    get_command_flags,
    get_flags,
    get_search_flags,
)
from amdr_dask.storage import raise_if_disk_full

if TYPE_CHECKING:
    from amdr_dask.results.result import Result

_LIST_METAVAR = "LIST"
_TYPE_METAVARS = {Path: "FILE", int: "N", float: "X", str: "TEXT"}
_INTERRUPTED_EXIT_STATUS = 130
_DEMO_FLAGS = [flag for flag in get_flags(ExecutionOptions) if flag.name != "dry_run"]

_genotypes_argument = click.argument("genotypes", nargs=-1, required=True)
_out_option = click.option(
    "--out", required=True, type=Path, metavar="DIR", help="Output directory."
)


def _join_repeated_values(
    _context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> str:
    """Concatenate the values of a repeated list flag. Reject distinct values of any other flag."""
    if option.metavar != _LIST_METAVAR:
        values = tuple(dict.fromkeys(values))
        if len(values) > 1:
            raise InputError(
                f"{option.opts[0]} accepts one value; got {' and '.join(values)}. Specify it once."
            )
    return ",".join(values)


def _split_column_names(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> str | list[str]:
    """Return the names in `values`, which are separated by commas that no backslash precedes."""
    items = [item.strip() for value in values for item in re.split(r"(?<!\\),", value)]
    names = [item.replace("\\,", ",") for item in items if item]
    return names or ""


def _create_option(flag: Flag) -> Callable[[Any], Any]:
    """Return the Click option for `flag`. It yields text, which `settings` converts."""
    option_name, help_text = format_flag_name(flag.name), flag.help
    if flag.item_type is bool:
        return click.option(option_name, is_flag=True, help=help_text)
    if flag.default not in (None, ()):
        help_text += f"  [{format_flag_value(flag.default)}]"
    type_metavar = _LIST_METAVAR if flag.is_list else _TYPE_METAVARS[flag.item_type]
    return click.option(
        option_name,
        metavar="|".join(flag.choices) or type_metavar,
        help=help_text,
        multiple=True,
        callback=_split_column_names if flag.is_per_phenotype else _join_repeated_values,
    )


def _add_options(flags: Sequence[Flag]) -> Callable[[Any], Any]:
    """Return a decorator that adds a Click option for each of `flags`."""

    def decorate_command(function: Any) -> Any:
        for flag in reversed(flags):
            function = _create_option(flag)(function)
        return function

    return decorate_command


def _select_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that appear on the command line."""
    context = click.get_current_context()
    return {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }


def _print_summary(result: "Result | dict[str, Result]", output_directory: Path) -> None:
    from amdr_dask.report.index import format_index
    from amdr_dask.report.summary import format_summary

    if isinstance(result, dict):
        click.echo(format_index(result, output_directory))
    else:
        click.echo(format_summary(result, output_directory))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(amdr_dask.__version__, message="amdr-dask %(version)s")
def dispatch_command() -> None:
    """Detect variant interactions that affect a trait, and evaluate how well they predict it.

    The trait is binary (cases and controls), quantitative, or a survival time.

    GENOTYPES is a PLINK 1 or 2 fileset, a VCF or BCF, an sgkit Zarr store, or a table with one
    row per sample. Start with: amdr demo --out demo
    """


def _register_search_command(name: str, help_text: str) -> None:
    flags = get_search_flags(name)

    @dispatch_command.command(name, help=help_text)
    @_genotypes_argument
    @_out_option
    @_add_options(flags)
    def invoke_search(genotypes: tuple[str, ...], out: Path, **options: Any) -> None:
        result = getattr(amdr_dask, name)(genotypes, out, **_select_explicit_options(options))
        _print_summary(result, out)

    if all(flag.name != "interaction" for flag in flags):
        # `parse_settings` rejects it with a remedy, which Click's usage error does not have.
        invoke_search.params.append(click.Option(["--interaction"], hidden=True))


_register_search_command("run", "A-MDR: interactions, risk score, network and report.")
_register_search_command("scan", "The FDR-adjusted table of interactions.")
_register_search_command("mdr", "Classic MDR: the best model of each order.")
_register_search_command("wrsmdr", "Weighted-risk-score MDR, for a binary phenotype.")


@dispatch_command.command("predict")
@click.argument("model", type=Path)
@_genotypes_argument
@_out_option
@_add_options(get_command_flags("predict"))
def invoke_predict(model: Path, genotypes: tuple[str, ...], out: Path, **options: Any) -> None:
    """Score new samples with a model.json or its directory."""
    result = amdr_dask.predict(model, genotypes, out, **_select_explicit_options(options))
    _print_summary(result, out)


@dispatch_command.command("demo")
@_out_option
@_add_options(_DEMO_FLAGS)
def invoke_demo(out: Path, **options: Any) -> None:
    """Simulate a small study with causal interactions, and analyze it."""
    _print_summary(amdr_dask.demo(out, **_select_explicit_options(options)), out)


@dispatch_command.command("import")
@_genotypes_argument
@click.argument("store_url", metavar="STORE")
@_add_options(get_command_flags("import"))
def invoke_import(genotypes: tuple[str, ...], store_url: str, **options: Any) -> None:
    """Convert genotypes to a reusable sgkit Zarr STORE."""
    from amdr_dask.commands.datasets import import_genotypes

    store = import_genotypes(genotypes, store_url, **_select_explicit_options(options))
    dimensions = f"{store.sample_count:,} samples and {store.variant_count:,} variants"
    click.echo(redact_credentials(f"{store_url} contains {dimensions}."))


@dispatch_command.command("simulate")
@_out_option
@_add_options(get_command_flags("simulate"))
def invoke_simulate(out: Path, **options: Any) -> None:
    """Simulate a study with known causal variants."""
    study = amdr_dask.simulate(out, **_select_explicit_options(options))
    click.echo(f"Wrote {study.path}, and truth.json in the same directory.")


@dispatch_command.command("report")
@click.argument("results_directory", type=Path, metavar="DIR")
def invoke_report(results_directory: Path) -> None:
    """Regenerate the report of a completed analysis."""
    from amdr_dask.commands.results import regenerate_report

    _print_summary(regenerate_report(results_directory), results_directory)


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which a progress bar redirects to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(redact_credentials(record.getMessage()), file=sys.stderr)


def _invoke_command() -> None:
    try:
        dispatch_command.main(prog_name="amdr", standalone_mode=False)
    except OSError as error:
        raise_if_disk_full(error, "the output")
        raise


def main() -> None:
    """Run the command line, and convert each expected exception to a message and an exit status."""
    # Tasks are the unit of parallelism, and idle BLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Imports allocate many objects, and none of them is garbage.
    logger = logging.getLogger("amdr_dask")
    logger.setLevel(NOTICE)
    logger.addHandler(_StderrHandler(NOTICE))
    try:
        _invoke_command()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except AmdrError as error:
        click.echo(f"Error: {redact_credentials(str(error))}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        if not error.filename:
            raise
        message = f"Error: {error.filename}: {error.strerror}. Check that path."
        click.echo(redact_credentials(message), err=True)
        sys.exit(InputError.exit_status)
    except click.Abort:
        click.echo("Interrupted. The same command resumes.", err=True)
        sys.exit(_INTERRUPTED_EXIT_STATUS)
    finally:
        gc.freeze()  # Skips the full garbage collection at interpreter exit.
