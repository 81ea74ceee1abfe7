"""Worlds for a search, drawn by how likely a reader finds each card in each place.

A chain starts from a uniform world and swaps unseen cards between their holders (Metropolis). So
hand sizes and known lacks always hold, and a world's chance is the product of its cards' weights.
"""

import math
from typing import NamedTuple

import numpy as np

from elfer_env.core.arrays import Array, Floats, Ints, State
from elfer_env.core.cards import CARDS
from elfer_env.core.compiled.cardset import add, has, is_empty, load, pop
from elfer_env.core.compiled.jit import jit
from elfer_env.core.rng import below, fraction, shuffle
from elfer_env.networks.reader import HOLDERS

#: Swaps that are tried between two worlds, for each unseen card, and worlds skipped at the start.
_SWAPS, _SKIPPED = 3, 6
_PILE = 0


class Chain(NamedTuple):
    """For an observer in seat 0, whose own number stands for the pile."""

    #: [card, holder]: a reader's beliefs, until `start_chain` turns them into weights.
    weights: Floats
    #: The unseen cards, and who has each.
    cards: Ints
    holders: Ints

    @classmethod
    def blind(cls, unseen: int) -> "Chain":
        return cls(np.zeros((CARDS, HOLDERS), np.float32), *np.zeros((2, unseen), np.int64))


@jit
def _stir(chain: Chain, rng: Array, swaps: int) -> None:
    weights, cards, holders = chain
    for _ in range(swaps):
        i, j = below(rng, len(cards)), below(rng, len(cards))
        now = weights[cards[i], holders[i]] * weights[cards[j], holders[j]]
        if fraction(rng) * now < weights[cards[i], holders[j]] * weights[cards[j], holders[i]]:
            holders[i], holders[j] = holders[j], holders[i]


@jit
def start_chain(chain: Chain, world: State, rng: Array) -> None:
    """From any world that agrees with the observation."""
    unseen, at = load(world.deck) - load(world.table) - load(world.hands[0]), 0
    while not is_empty(unseen):
        card, unseen = pop(unseen)
        chain.cards[at], chain.holders[at] = card, _PILE
        for holder in range(world.players):
            is_barred = holder != _PILE and has(load(world.lacks[holder]), card)
            belief = min(max(chain.weights[card, holder], -20), 20)
            chain.weights[card, holder] = 0 if is_barred else math.exp(belief)
            if has(load(world.hands[holder]), card):
                chain.holders[at] = holder
        at += 1
    _stir(chain, rng, _SKIPPED * _SWAPS * len(chain.cards))


@jit
def next_world(chain: Chain, game: State, rng: Array) -> None:
    """Add the unseen cards to a copy of the game that `Position` set up."""
    _stir(chain, rng, _SWAPS * len(chain.cards))
    pile, in_pile = game.shuffled[game.shuffled_size - game.pile_size :], 0
    for at, card in enumerate(chain.cards):
        if chain.holders[at] == _PILE:
            pile[in_pile], in_pile = card, in_pile + 1
        else:
            add(game.hands[chain.holders[at]], card)
    shuffle(rng, pile, in_pile)
