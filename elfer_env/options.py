"""The types of the choices and keywords that the entry points share."""

from typing import Literal, TypedDict

__all__ = [
    "Encoding",
    "Illegal",
    "IllegalInEnv",
    "RenderMode",
    "Reward",
    "RuleFields",
    "TrackName",
    "VariantName",
]

VariantName = Literal["classic", "number_change", "free_start", "junior", "mini", "ratefix"]
Reward = Literal["win", "points"]
Encoding = Literal["v0", "compact", "compact-v0"]
#: What becomes of an illegal action: in an evaluation, and in an env.
Illegal = Literal["raise", "substitute"]
IllegalInEnv = Literal["raise", "forfeit", "substitute"]
RenderMode = Literal["ansi", "human", "rgb_array"]
TrackName = Literal["play", "learn", "solve", "adapt"]


class RuleFields(TypedDict, total=False):
    """The arguments of `Rules`. A function that takes a `Rules` takes these in its place."""

    players: int | None
    variant: VariantName
    drop_blue: bool | None
    play_on_after_draw: bool
    colours: int | None
    numbers: tuple[int, int] | str | None
    hand_size: int | None
