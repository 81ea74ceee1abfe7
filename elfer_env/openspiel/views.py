"""What a player knows, as OpenSpiel takes it: a tensor and a string, with or without recall."""

import functools
from collections.abc import Iterable

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats
from elfer_env.core.cards import CALLS, CARDS, SILENT, card_name
from elfer_env.core.common import rounds
from elfer_env.core.common.layout import columns
from elfer_env.core.common.state import NOBODY, card_at, seat_after
from elfer_env.core.compiled.cardset import has, load, size
from elfer_env.core.compiled.jit import jit
from elfer_env.core.game import Game
from elfer_env.core.rules import Rules

_PLANES = ("hand", "table", "fits", "laid_at", "drawn_at")
_PLANE = columns(**dict.fromkeys(_PLANES, 1))


@functools.cache
def infostate_shapes(rules: Rules) -> dict[str, tuple[int, ...]]:
    """The parts of the information state tensor, in order. A plane has the deck's cards only."""
    cards, players = len(rules.deck), rules.players
    calls = {
        "last_calls": (players, len(CALLS)),
        "calling": (1,),
        "calls": (rules.most_moves // 2,),
    }
    return {
        **dict.fromkeys(_PLANES, (cards,)),
        "laid_by": (players, cards),
        "lacks": (players - 1, cards),
        **dict.fromkeys(("seat", "starter", "turn", "hand_sizes"), (players,)),
        **dict.fromkeys(("pile_size", "has_laid", "moves"), (1,)),
        **(calls if rules.setup.partners else {}),
    }


@functools.cache
def _sizes(rules: Rules) -> tuple[int, Array]:
    """How many values there are before those of any calls, and the deck."""
    shapes = infostate_shapes(rules)
    length = sum(int(np.prod(shapes[name])) for name in shapes if "call" not in name)
    return length, np.array(rules.deck)


def _calls(rules: Rules, game: Game | None) -> Floats:
    """[player, size]. The last part has every call so far, in order, with silence as 1/9."""
    seats, past = range(rules.players), np.zeros(rules.most_moves // 2)
    made = [action - SILENT + 1 for action in (game.actions if game else ()) if action >= SILENT]
    past[: len(made)] = np.divide(made, 1 + len(CALLS))
    layout = rules.family.observation
    seen = [game.observe(s)["observation"] if game else 0 * layout.high for s in seats]
    parts = layout.split(np.array(seen))
    last = np.equal.outer(parts["calls"], np.subtract(CALLS, SILENT)).reshape(len(seats), -1)
    return np.column_stack([last, parts["calling"], [past] * len(seats)]).astype(np.float32)


def infostate_tensors(rules: Rules, game: Game | None) -> Floats:
    """[player, size], all zero during the deal.

    `laid_at` and `drawn_at` say when a card came, and the rules allow only one kind of move between
    two that lay a card. So the tensor tells apart all that `history_for` does.
    """
    length, deck = _sizes(rules)
    out = np.zeros((rules.players, length), np.float32)
    if game is not None:
        actions = np.frombuffer(game._actions, np.uint8)
        _recall(
            rules.family.states(game._start), actions, deck, np.zeros((3, CARDS), np.int16), out
        )
    return np.hstack([out, _calls(rules, game)]) if rules.setup.partners else out


@jit
def _recall(games: Array, actions: Array, deck: Array, times: Array, out: Floats) -> None:
    game, (laid_at, drawn_at, drawn_by) = games[0], (times[0], times[1], times[2])
    starter, cards, dealt = game.player + 0, len(deck), game.players * game.hand_size
    for move, action in enumerate(actions):
        mover, top = game.player, game.shuffled_size - game.pile_size
        rounds.apply(game, action + 0)
        if action < CARDS:
            laid_at[action] = move + 1
        for place in range(top, game.shuffled_size - game.pile_size):
            card = card_at(game, place)
            drawn_at[card], drawn_by[card] = place - dealt + 1, mover
            laid_at[card] = move + 1 if has(load(game.table), card) else 0
    table, players = load(game.table), game.players + 0
    for seat in range(players):
        own = out[seat]
        for at, card in enumerate(deck):
            own[_PLANE.hand * cards + at] = has(load(game.hands[seat]), card)
            own[_PLANE.table * cards + at] = has(table, card)
            own[_PLANE.fits * cards + at] = has(load(game.fits), card)
            own[_PLANE.laid_at * cards + at] = laid_at[card] / cards
            if drawn_by[card] == seat or has(load(game.drawn), card):
                own[_PLANE.drawn_at * cards + at] = drawn_at[card] / max(
                    game.shuffled_size - dealt, 1
                )
            if game.laid_by[card] != NOBODY:
                own[(_PLANE.size + (game.laid_by[card] - seat) % players) * cards + at] = 1
            for steps in range(1, players):
                lacks = load(game.lacks[seat_after(game, seat, steps)]) - table
                own[(_PLANE.size + players + steps - 1) * cards + at] = has(lacks, card)
        rest = own[(_PLANE.size + 2 * players - 1) * cards :]
        rest[seat] = rest[players + (starter - seat) % players] = 1
        rest[2 * players + (game.player - seat) % players] = 1
        for steps in range(players):
            hand = load(game.hands[seat_after(game, seat, steps)])
            rest[3 * players + steps] = size(hand) / game.hand_size
        rest[-3], rest[-2], rest[-1] = game.pile_size / cards, game.has_laid, len(actions) / cards


def _names(cards: Iterable[int]) -> str:
    return " ".join(map(card_name, cards)) or "none"


def infostate_string(game: Game | None, player: int) -> str:
    """Tabular policies are stored under these, so they never change."""
    if game is None:
        return f"player {player}; dealing"
    seen = game.history_for(player)
    start = f"player {player}; {_names(seen.hand)}; {seen.first_player} starts"
    return "; ".join([start, *(f"{move.player} {move}" for move in seen.moves)])


def observation_string(rules: Rules, observation: Bytes, player: int) -> str:
    """All of the observation that can change, with the seats under their own numbers."""
    seen = rules.family.observation.split(observation)
    players = int(seen["players"])

    def noted(card: int) -> str:
        name = f"{card_name(card)}*" if seen["drawn"][card] else card_name(card)
        return f"{name}+{seen['waiting'][card]}" if seen["waiting"][card] else name

    def waited(plane: Array) -> str:
        return " ".join(map(noted, np.flatnonzero(plane).tolist())) or "none"

    mover = f"player {(player + seen['turn']) % players}"
    if seen["has_laid"]:
        mover += ", who has laid"
    if seen.get("calling"):
        mover += ", who calls"
    lines = [
        f"player {player} holds {_names(np.flatnonzero(seen['hand']))}",
        f"to move: {mover}",
        f"fits: {waited(seen['fits'])}; pile: {seen['pile_size']}",
    ]
    if (laid_out := (seen["table"] > 0) & (seen["laid_by"] == 0)).any():
        lines.append(f"laid out: {waited(laid_out)}")
    for seat in range(players):
        steps = (seat - player) % players
        lines.append(
            f"player {seat} has {seen['hand_sizes'][steps]}; "
            f"laid {waited(seen['laid_by'] == steps + 1)}; "
            f"lacks {_names(np.flatnonzero(seen['lacks'][steps]))}"
            + (f"; called {seen['calls'][steps]}" if "calls" in seen else "")
        )
    return "\n".join(lines)
