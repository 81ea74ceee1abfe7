"""Calls in other words, for observations and actions in either encoding.

A *dictionary* [game, 9] gives the word that each word becomes. Word 0 is silence.
"""

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import CALLS, SILENT, WITH_CALLS
from elfer_env.core.matches import SCORE_SIZE
from elfer_env.core.partners.compact import FIRST_CALL, WHOLE
from elfer_env.core.partners.engine import SEATS
from elfer_env.core.partners.observation import OBSERVATION

WORDS = 1 + len(CALLS)


def silent_action(observations: Array, masks: Bytes) -> int | None:
    """The action that makes no call, which the calls follow. None in any other game."""
    if observations.shape[1] in (WHOLE.size, WHOLE.size + SCORE_SIZE):
        return FIRST_CALL
    return SILENT if masks.shape[1] == WITH_CALLS else None


def shuffled_words(rng: np.random.Generator, games: int) -> Ints:
    """Dictionaries that swap the eight calls at random."""
    words = np.tile(np.arange(WORDS), (games, 1))
    words[:, 1:] = rng.permuted(words[:, 1:], axis=1)
    return words


def translated_observations(observations: Array, dictionary: Ints) -> Array:
    """A copy of observations or states [game, size], with every seat's call translated."""
    seen = observations.copy()
    if seen.shape[1] >= OBSERVATION.size:
        calls = seen[:, OBSERVATION["calls"]].astype(np.int64)
        seen[:, OBSERVATION["calls"]] = np.take_along_axis(dictionary, calls, axis=1)
        return seen
    flags = seen[:, WHOLE.calls : WHOLE.out].reshape(len(seen), SEATS, len(CALLS))
    becomes = dictionary[:, 1:, None] == np.arange(1, WORDS)
    seen[:, WHOLE.calls : WHOLE.out] = (flags @ becomes).reshape(len(seen), SEATS * len(CALLS))
    return seen


def translated_actions(actions: Ints, dictionary: Ints, silent: int) -> Ints:
    """The calls among actions [game] are translated, and the others stay."""
    words = actions - silent
    is_call = (words >= 0) & (words < WORDS)
    said = dictionary[np.arange(len(actions)), np.where(is_call, words, 0)]
    return np.where(is_call, silent + said, actions)


def translated_probs(probs: Array, dictionary: Ints, silent: int) -> Array:
    """The same for probabilities [game, action]."""
    calls, translated = slice(silent, silent + WORDS), np.array(probs)
    becomes = dictionary[:, :, None] == np.arange(WORDS)
    translated[:, calls] = (translated[:, None, calls] @ becomes)[:, 0]
    return translated
