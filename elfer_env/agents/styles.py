"""Scripted ways of playing, each set by a few numbers. The populations depend on every line."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from elfer_env.agents.base import CompiledAgent, all_on_turn, muted
from elfer_env.agents.network import sample
from elfer_env.agents.scripted import card_score, expected_totals
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import CARDS, END_TURN, NUMBERS
from elfer_env.core.compiled.cardset import is_empty, neighbours, only, pop, read_plane, size
from elfer_env.core.compiled.jit import jit
from elfer_env.core.ratefix import observation as ratefix
from elfer_env.core.rows.half_rows import in_one_turn
from elfer_env.core.rows.observation import DECK, FITS, HAND, TABLE
from elfer_env.core.variants import ROW_GAMES
from elfer_env.errors import ElferError, quoted

__all__ = ["Guessing", "Laying", "StyleAgent"]

_NEVER = -1e30
#: Beyond it, the exponential of a card's logit could overflow.
_MOST = 10


class Laying(NamedTuple):
    """A way to play the row games. It goes out whenever it can.

    `aim`, `high` and `colour` add up to a card's logit.
    """

    #: For each point of `blocker`'s score. Below zero it opens the rows that others need.
    aim: float = 0.0
    #: For each step of the card's number, which is what a loser pays for.
    high: float = 0.0
    #: For each step from red to blue.
    colour: float = 0.0
    #: The chance that it lays a further card in a turn.
    eager: float = 0.0
    #: Whether a further card must be one whose successor it holds itself.
    careful: bool = False


class Guessing(NamedTuple):
    """For `ratefix`: a bell curve around the expected total, moved by these, in points."""

    bias: float = 0.0
    #: The curve's standard deviation.
    spread: float = 1.0
    #: Each guess is at random this far above or below.
    fork: float = 0.0
    #: This far above with an even number of tricks left, and below with an odd one.
    swing: float = 0.0
    #: The share of the way that it moves towards the next seat's last guess.
    echo: float = 0.0


@jit
def _laying(style: Laying, observations: Bytes, masks: Bytes, out: Array) -> None:
    for game, seen in enumerate(observations):
        hand, table, probs = read_plane(seen, HAND), read_plane(seen, TABLE), out[game]
        goes_out = size(in_one_turn(hand, read_plane(seen, FITS), table)) == size(hand)
        may_stop = masks[game, END_TURN] != 0 and not goes_out
        playable, total = read_plane(masks[game], 0), 0.0
        while not is_empty(playable):
            card, playable = pop(playable)
            if not (may_stop and style.careful != 0 and is_empty(neighbours(only(card)) & hand)):
                score = card_score(card, hand, table, read_plane(seen, DECK)) / 10
                logit = style.aim * score + style.high * (card % NUMBERS)
                probs[card] = np.exp(logit + style.colour * (card // NUMBERS))
                total += probs[card]
        lays = 0.0 if total == 0 else style.eager if may_stop else 1.0
        for action in range(len(probs)):
            is_card = action < CARDS
            share = probs[action] * lays / max(total, 1e-300) if is_card else 1 - lays
            probs[action] = share * (masks[game, action] != 0)


def _guessing(style: Guessing, observations: Bytes, masks: Bytes) -> Array:
    expected, last = expected_totals(observations), observations[:, ratefix.GUESSES + 1]
    centre = expected + style.bias + style.echo * np.where(last, last - expected, 0)
    centre += style.swing * (1 - 2 * (observations[:, ratefix.TRICKS_LEFT] % 2))
    off = np.arange(masks.shape[1]) - centre[:, None]
    below, above = (-0.5 * ((off + s * style.fork) / style.spread) ** 2 for s in (1, -1))
    logits = np.where(masks, np.logaddexp(below, above), _NEVER)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True) * (masks != 0))


def _checked(style: Any) -> Any:
    """With floats alone, so that one compiled version serves whatever was typed."""
    if not isinstance(style, Laying | Guessing) or not all(
        isinstance(each, numbers.Real) and abs(each) <= _MOST for each in style
    ):
        raise ElferError(
            f"a style is a Laying or Guessing of numbers within ±{_MOST}, not {quoted(style)}"
        )
    if not (0 <= style.eager <= 1 if isinstance(style, Laying) else style.spread >= 0.01):
        raise ElferError(f"a style's eager is from 0 to 1, and its spread at least 0.01: {style}")
    return type(style)(*map(float, style))  # type: ignore[arg-type]


class StyleAgent(CompiledAgent):
    """A scripted agent whose way of playing is set by a few numbers.

    Args:
        style: A `Laying` for the row games, or a `Guessing` for `ratefix`.
        name: Its name in results; by default the style.
    """

    def __init__(
        self, style: Laying | Guessing, seed: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(seed)
        self.style, self.name = _checked(style), name or repr(style)
        self.variants = ROW_GAMES if isinstance(style, Laying) else ("ratefix",)

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        observations, masks = self.checked(observations, action_masks)
        if isinstance(self.style, Guessing):
            return _guessing(self.style, observations, masks)
        _laying(self.style, observations, muted(masks), probs := np.zeros(masks.shape))
        return probs

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        probs = StyleAgent.action_probs(self, observations, action_masks)
        logits = np.log(probs, out=np.zeros_like(probs), where=probs > 0).astype(np.float32)
        return all_on_turn(self.name, sample(self._rng, logits, (probs > 0).view(np.int8), 1.0)[0])
