"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import typer

from reader.cli.check import check
from reader.cli.convert import convert
from reader.cli.inspect import inspect
from reader.cli.show import show
from reader.cli.sweep import sweep
from reader.cli.watch import SETTINGS, watch

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Read minibatches exactly, and check that any loader does.

    Exit status: 0 if all is well, 1 if a check failed, 2 for a wrong argument or file.
    """


app.command()(sweep)
app.command()(check)
app.command(context_settings=SETTINGS)(watch)
app.command()(inspect)
app.command()(show)
app.command()(convert)
