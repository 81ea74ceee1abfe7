"""The `elfer` command: parse, call the library, show."""

import errno
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from elfer_env.errors import ElferError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A user's mistake ends in one line and status 2, never in a traceback."""
    try:
        import numba  # noqa: F401
    except ValueError as error:
        names = ", ".join(name for name in os.environ if name.startswith("NUMBA_"))
        print(f"error: Numba refuses one of {names}: {error}", file=sys.stderr)
        sys.exit(2)
    from elfer_env.cli.commands import app
    from elfer_env.cli.output import note, noting

    def fail(reason: str, status: int = 2) -> NoReturn:
        note(f"error: {reason}")
        sys.exit(status)

    command = next(iter(arguments or sys.argv[1:]), None)
    try:
        with noting():
            status = typer.main.get_command(app).main(arguments, "elfer", standalone_mode=False)
    except ElferError as error:
        fail(str(error))
    except MemoryError as error:
        trains = command in ("train", "sweep", "exploit")
        advice = "lower batch_size, num_envs or width" if trains else "ask for fewer games"
        detail = f" ({error})" if str(error) else ""
        fail(f"there is not enough memory: {advice}{detail}", 1)
    except OSError as error:
        if error.errno == errno.EPIPE:  # as in `elfer replay FILE | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except typer.TyperException as error:
        if getattr(error, "option_name", None) and command == "train":
            fail(f"{error.format_message()}. A trainer's own settings go in --set KEY=VALUE")
        fail(error.format_message())
    if status == 130:
        note("Interrupted. A command that has --resume can go on from what was finished.")
    sys.exit(status)
