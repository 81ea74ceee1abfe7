"""The rules of a row game, as far as an observation shows them."""

import functools

import numpy as np

from elfer_env.core.arrays import Bytes
from elfer_env.core.cards import colour_of, number_of
from elfer_env.core.common.family import Family
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.rows.family import ROWS
from elfer_env.core.rules import Rules
from elfer_env.core.variants import VARIANTS, variants_of
from elfer_env.errors import ElferError, whole_number

_rules = functools.lru_cache(256)(Rules)


def family_in(seen: Bytes) -> Family | None:
    """Of one observation or full state, if it is of a row game."""
    shapes = {(of.size,): f for f in (ROWS, PARTNERS) for of in (f.observation, f.state)}
    return shapes.get(seen.shape)


def rules_of(observation: Bytes, hand_size: int | None = None) -> Rules:
    """For a checked observation or state. It shows all but how many cards were dealt.

    Nothing in play depends on that number. Unless it is given, it is the usual one if that is
    possible, and else the highest that is.
    """
    family = family_in(observation) or ROWS
    seen = family.observation.split(observation[: family.observation.size])
    names = variants_of(family)
    variant = names[whole_number("the variant", seen["variant"], 0, len(names) - 1)]
    players, deck = int(seen["players"]), np.flatnonzero(seen["deck"]).tolist()
    if not deck:
        raise ElferError("no game agrees with this observation")
    if hand_size is None:
        from_hand = np.bincount(seen["laid_by"][seen["drawn"] == 0], minlength=players + 1)
        hand_size = max(1, int((seen["hand_sizes"][:players] + from_hand[1 : players + 1]).min()))
        if seen["waiting"].any():  # a turn has ended, so a hand may have grown
            hand_size = min(hand_size, VARIANTS[variant].hand_sizes.get(players, hand_size))
    return _rules(
        players,
        variant,
        play_on_after_draw=bool(seen["play_on_after_draw"]),
        colours=colour_of(deck[-1]) + 1,
        numbers=(number_of(deck[0]), number_of(deck[-1])),
        hand_size=hand_size,
    )
