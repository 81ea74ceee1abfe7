"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from elfer_env.errors import ElferError, warn
from elfer_env.files import new_folder
from elfer_env.settings import parse_count


def _parse_count(text: str) -> int:
    try:
        return parse_count(text)
    except ElferError as error:
        raise typer.BadParameter(str(error)) from None


def count(about: str, *names: str) -> Any:
    """A flag for a whole number, which may be written `1e6` or `1_000_000`."""
    return typer.Option(*names, parser=_parse_count, metavar="N", help=about)


def switch(name: str, about: str) -> Any:
    return typer.Option(name, help=about)


AGENT_HELP = "A name from `elfer agents`, a run folder, weights, module:Class or chat:MODEL."

Against = Annotated[
    list[str] | None,
    typer.Option(
        help="One opponent for all seats, or one flag for each. By default blocker, or counter."
    ),
]
Players = Annotated[int | None, count("2 to 6; by default 4, or 2 for mini.")]
Variant = Annotated[
    str, typer.Option(help="classic, number_change, free_start, junior, mini or ratefix.")
]
DropBlue = Annotated[bool | None, switch("--drop-blue/--no-drop-blue", "Two players omit blue.")]
PlayOn = Annotated[bool, switch("--play-on-after-draw", "Whoever lays a drawn card may go on.")]
Colours = Annotated[int | None, count("A deck of your own: the first 1 to 4 colours.")]
Numbers = Annotated[
    str | None, typer.Option(metavar="LOW-HIGH", help="Its lowest and highest number.")
]
HandSize = Annotated[int | None, count("Cards dealt to each seat.")]
Seed = Annotated[int, count("Fixes the deals and the agents' random choices.")]
Illegal = Annotated[
    str, typer.Option(help="raise stops at an illegal move; substitute plays a legal one.")
]
Json = Annotated[bool, switch("--json", "Print the result as JSON, and nothing else.")]
Out = Annotated[Path | None, typer.Option(help="The output folder; by default a new one in runs/.")]
Resume = Annotated[bool, switch("--resume", "Go on with the unfinished work in --out.")]
WorkerCount = Annotated[int | None, count("Local processes; by default one a core.", "--workers")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]


def seats(players: int | None, against: list[str] | None) -> int | None:
    """An opponent for each seat says how many play."""
    return len(against) + 1 if players is None and against and len(against) > 1 else players


def ignored(reason: str, **flags: object) -> None:
    """Say so if any of `flags` was given."""
    if given := [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]:
        warn(f"{', '.join(given)} has no effect {reason}")


def output_folder(out: Path | None, resume: bool, stem: str) -> Path:
    if out is None and resume:
        raise ElferError("--resume needs the folder to resume: pass --out")
    return out or new_folder(stem)
