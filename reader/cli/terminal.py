"""What every command prints through. Users' text is never read as markup."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from reader.errors import ReaderError


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress() -> Progress:
    """Show progress on standard error, if that is a terminal."""
    errors = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Our errors and any warnings as one line each, with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: console(stderr=True).print(
            f"Warning: {message}", style="yellow"
        )
        try:
            yield
        except ReaderError as error:
            console(stderr=True).print(f"Error: {error}", style="red")
            raise typer.Exit(2) from None
