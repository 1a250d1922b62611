"""The ``shrinkage`` command. Imports wait until needed, so that help and refusals are quick."""

import atexit
import gc
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from shrinkage import InputError
from shrinkage.toolkit import ShrinkageError, refuse_lacking_model
from shrinkage_book.pages import parameters, sources

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

SHARED = parameters.declared(sources.REPORT)
METAVARS = {"int": "N", "float": "X", "str": "TEXT", "list": "A,B", "dict": "A=1,B=2", "bool": None}
PATH = click.Path(path_type=Path)
settings = click.option(
    "-p",
    "--parameter",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="Set a parameter.",
)
at_once = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Runs at once; by default one for each core.",
)


def into(default: str) -> Decorator:
    """Give the option that names a folder for results."""
    return click.option(
        "--out",
        type=PATH,
        default=default,
        metavar="DIR",
        help=f"The folder for the results; by default {default}.",
    )


def report_options(*names: str) -> Decorator:
    """Give a command an option for each of these parameters of the report notebook."""

    def add(command: Callable[..., None]) -> Callable[..., None]:
        for each in (SHARED[name] for name in reversed(names)):
            flag = _flag(each.name)
            plain = each.default is None or each.kind == "bool"
            option = click.option(
                f"{flag}/--no-{flag[2:]}" if each.kind == "bool" else flag,
                multiple=True,
                metavar=METAVARS[each.kind],
                help=each.help + ("" if plain else f" By default {each.default}."),
            )
            command = option(command)
        return command

    return add


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def main(arguments: list[str] | None = None) -> int:
    """Run a command; give its exit code."""
    if arguments is None:
        gc.set_threshold(sources.OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # which spares the last search
    try:
        with _interruptible(owns_process=arguments is None):
            return _invoke(arguments)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (ShrinkageError, OSError) as error:
        hint = _as_options(str(error), arguments or sys.argv[1:])
        print(f"shrinkage: {error}{hint}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except (click.Abort, KeyboardInterrupt):
        print("shrinkage: interrupted; earlier results are as they were.", file=sys.stderr)
        return 130


@contextmanager
def _interruptible(owns_process: bool) -> Iterator[None]:
    """Let Ctrl-C end in `KeyboardInterrupt`, whatever the code that it broke into makes of it.

    A second one, or one while Python shuts down, ends the process at once and in silence.
    """
    if not owns_process:
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        logging.disable()  # half-finished tasks complain as they are torn down
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _invoke(arguments: list[str] | None) -> int:
    try:
        return commands.main(arguments, "shrinkage", standalone_mode=False) or 0
    except click.NoSuchOption as error:
        refuse_lacking_model(error.option_name)
        raise


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": lambda word: word.replace("_", "-"),  # as messages spell it
    }
)
def commands() -> None:
    """Analyse a table of your own, or run and build the book."""


@commands.command()
@click.argument("data")
@click.argument("response", metavar="RESPONSE_OR_FORMULA")
@report_options(*(name for name in SHARED if name not in ("data", "response")))
@settings
@into("results")
def report(
    data: str, response: str, pairs: Iterable[tuple[str, str]], out: Path, **options: Any
) -> None:
    """Fit a model to a table, check it, and write a report.

    For example: shrinkage report trial.csv "yield ~ dose + (1 | farm)"
    """
    named = [("data", data), ("response", response), *pairs, *_pairs(options)]
    _run("report", _once_each(named), out)


@commands.command()
@click.argument("fit", type=PATH)
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="A CSV file; by default the screen.")
@click.option("--full", is_flag=True, help="Use every predictor, though the run selected some.")
@click.option("--noise/--no-noise", default=True, help="Intervals for a new row, or for the mean.")
@report_options("prob", "missing", "not_missing", "text", "decimal", "sheet")
def predict(
    fit: Path, data: Path, out: Path | None, full: bool, noise: bool, **options: Any
) -> None:
    """Score a table with a saved fit, or with the fit in a report's folder."""
    given = {name: SHARED[name].read(value) for name, value in _once_each(_pairs(options)).items()}
    from shrinkage_book.runner.predicting import score

    for line in score(fit, data, out, given, full=full, noise=noise):
        click.echo(line, err=True)


@commands.command("list")
@click.argument("chapter", required=False)
def list_parameters(chapter: str | None) -> None:
    """Show the chapters and their parameters."""
    for path in (
        [sources.find(chapter)] if chapter else [*sources.chapters().values(), sources.REPORT]
    ):
        with_data = parameters.with_data(path)
        listed = parameters.declared(path)
        listed |= {n: each for n, each in with_data.items() if chapter or n not in SHARED} | listed
        click.echo(f"{path.stem}: {sources.title(path)}")
        for each in listed.values():
            setting = f"{each.name}: {each.kind} = {each.default}"
            click.echo(f"  {'*' if each.name in with_data else ' '} {setting:34} {each.help}")
        click.echo()
    click.echo(
        "* can be set together with data. A chapter that takes data has all those of report."
    )


@commands.command()
@click.argument("chapter")
@settings
@into("results")
def run(chapter: str, pairs: Iterable[tuple[str, str]], out: Path) -> None:
    """Run a chapter, or a notebook at a path, and write its report."""
    _run(chapter, _once_each(pairs), out)


@commands.command()
@click.argument("file", type=PATH)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to run on.")
@at_once
@into("results")
def batch(file: Path, scheduler: str | None, jobs: int | None, out: Path) -> None:
    """Make the runs that a YAML file lists, and compare them."""
    from shrinkage_book.runner import batching

    click.echo(f"The comparison is {batching.batch(file, out, jobs or -1, scheduler)}")


@commands.command()
@click.option("--quick", is_flag=True, help="Use small settings, for testing.")
@click.option("--force", is_flag=True, help="Run unchanged chapters too.")
@click.option("--check", is_flag=True, help="Run nothing; fail if a notebook's outputs are stale.")
@settings
@at_once
@into("_build")
def build(
    quick: bool,
    force: bool,
    check: bool,
    pairs: Iterable[tuple[str, str]],
    jobs: int | None,
    out: Path,
) -> None:
    """Run the chapters that have changed, and render the site."""
    from shrinkage_book.runner import building

    if check and (quick or force or pairs):
        raise InputError("--check runs nothing, so it takes no --quick, --force or -p.")
    if check:
        building.require_fresh()
        click.echo("Every notebook's outputs are from today's code.")
    else:
        site = building.build(_once_each(pairs), out, quick=quick, force=force, jobs=jobs or -1)
        click.echo(f"The site is {site / 'index.html'}")


def _run(chapter: str, given: dict[str, Any], out: Path) -> None:
    from shrinkage_book.runner.request import resolve

    request = resolve(chapter, given)
    from shrinkage_book.runner import running

    results = running.run(request, out)["results"] or {}
    click.echo(f"{results.get('verdict', '')} The report is {out / 'report.html'}".strip())


def _pairs(options: dict[str, tuple[Any, ...]]) -> Iterable[tuple[str, Any]]:
    """List the report options that were given. One for a list may be given several times."""
    for name, values in options.items():
        joined = [",".join(values)] if values and SHARED[name].kind == "list" else values
        yield from ((name, value) for value in joined)


def _as_options(message: str, words: list[str]) -> str:
    """Say how the command that was run spells the arguments which a library's message names."""
    named = re.findall(r"(?<![\w'])(?:([a-z]+_[a-z_]+)|([a-z]+)=)", message)
    names = dict.fromkeys(name for pair in named for name in pair if name in SHARED)
    spell = {"report": _flag, "predict": _flag, "run": "-p {}".format}.get(words[0])
    return f" (Here: {', '.join(map(spell, names))}.)" if names and spell else ""


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    given = {}
    for name, value in pairs:
        if value in ("-p", "--parameter", "--out"):
            raise InputError("-p takes a name and then a value, as in -p seed 7.")
        if name in given:
            raise InputError(f"{name} is set twice. Write a list as a,b.")
        given[name] = value
    return given
