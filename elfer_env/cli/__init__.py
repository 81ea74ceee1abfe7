"""The `elfer` command: parse, call the library, show."""

import errno
import os
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from elfer_env.cli import measuring, playing, training
from elfer_env.cli.output import note, noting_compilation
from elfer_env.errors import ElferError
from elfer_env.version import ENV_VERSION, __version__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda token: token.strip().lower().replace("_", "-"),
    },
)
app.command("train")(training.train)
app.command("eval")(measuring.evaluate)
app.command("tournament")(measuring.tournament)
app.command("exploit")(training.exploit)
app.command("sweep")(training.sweep)
app.command("report")(measuring.report)
app.command("agents")(measuring.agents)
app.command("play")(playing.play)
app.command("replay")(playing.replay)


@app.callback(invoke_without_command=True)
def _elfer(
    context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False
) -> None:
    """Elfer raus! for reinforcement learning."""
    if version or context.invoked_subcommand is None:
        print(f"elfer-env {__version__}, env {ENV_VERSION}" if version else context.get_help())
        raise typer.Exit


def _fail(reason: str, status: int = 2) -> NoReturn:
    note(f"error: {reason}")
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A user's mistake ends in one line and status 2, never in a traceback."""
    try:
        with noting_compilation():
            status = typer.main.get_command(app).main(arguments, "elfer", standalone_mode=False)
    except ElferError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno == errno.EPIPE:  # as in `elfer replay FILE | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message())
    if status == 130:
        note("Interrupted. A command that has --resume can go on from what was finished.")
    sys.exit(status)
