"""The random generator: SplitMix64, whose whole state is one word kept by its owner."""

import hashlib
import secrets

import numpy as np

from elfer_env.core.arrays import Array
from elfer_env.core.compiled.jit import inlined
from elfer_env.errors import whole_number

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HELD_OUT = np.uint64(1 << 63)


def checked_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one from the operating system."""
    return secrets.randbits(63) if seed is None else whole_number("seed", seed)


def derive(seed: int, *labels: object) -> int:
    """A 63-bit seed for one purpose, independent of those for other labels."""
    text = " ".join(map(str, (seed, *labels)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def deal_key(seed: int, held_out: bool = False) -> int:
    """The key to a seed's deals. Its sign sets evaluation deals apart from all others."""
    key = derive(seed, "deals")
    return ~key if held_out else key


def generator(seed: int | None, *labels: object) -> Array:
    """A generator of one's own, for `below`."""
    return np.array([derive(checked_seed(seed), *labels)], np.uint64)


@inlined
def _scramble(word: np.uint64) -> np.uint64:
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@inlined
def seed_game(rng: Array, key: int, number: int) -> None:
    """Set `rng` for game `number` of a key, whatever was played before.

    The top bit is the key's, so no training game starts from the state of a held-out one.
    """
    word = _scramble(np.uint64(key) + _scramble(np.uint64(number) + _STEP))
    rng[0] = word & ~_HELD_OUT | np.uint64(key) & _HELD_OUT


@inlined
def fraction(rng: Array) -> float:
    """A uniform number in [0, 1)."""
    rng[0] += _STEP
    return float(np.int64(_scramble(rng[0]) >> np.uint64(11))) / 2.0**53


@inlined
def below(rng: Array, n: int) -> int:
    """A uniform whole number from 0 to `n - 1`."""
    return int(fraction(rng) * n)


@inlined
def shuffle(rng: Array, cards: Array, count: int) -> None:
    """Shuffle the first `count` of `cards`."""
    for last in range(count - 1, 0, -1):
        other = below(rng, last + 1)
        cards[last], cards[other] = cards[other], cards[last]
