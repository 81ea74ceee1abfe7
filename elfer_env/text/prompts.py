"""A seat's decision in words, for a language model. A change of wording is a new version.

It is made from what an agent is given, so it cannot show a hidden card. The reader is always
player 1, and player 2 plays next.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from elfer_env.core.arrays import Bytes
from elfer_env.core.cards import (
    CARDS,
    COLOURS,
    NUMBERS,
    SILENT,
    action_name,
    card_name,
    colour_of,
    number_of,
)
from elfer_env.core.common.families import family_of
from elfer_env.core.common.family import Family
from elfer_env.core.common.layout import as_masks
from elfer_env.core.history import Guess, Move, Moves, RoundEnd
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.rows.family import ROWS
from elfer_env.core.rows.seen_rules import rules_of
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, whole_number

#: The newest. Version 2 tells how a match is won. For a single round it is the same as version 1.
PROMPT_VERSION = 2
"""The default version of the prompt."""
#: That of prompts which are no part of a match.
ROUND_VERSION = 1

#: Each has a `role` and a `content`.
Messages = list[dict[str, str]]


def _names(cards: Iterable[int]) -> str:
    return " ".join(map(card_name, cards)) or "none"


def _cards(plane: Bytes) -> list[int]:
    return [*np.flatnonzero(plane).tolist()]


def _row_rules(rules: Rules, prize: str) -> str:
    colours = ", ".join(f"{name} ({name[0].upper()})" for name in COLOURS[: rules.colours])
    limit = rules.setup.draw_limit
    draws = "takes one card" if limit == 1 else f"takes up to {limit} cards, until one fits"
    after = "you may lay more" if rules.play_on_after_draw else "your turn ends"
    opening = "" if rules.setup.laid_out_numbers else " The round's first card ends that turn."
    aim, calls = f"Whoever first has no cards left wins{prize}.", ""
    if rules.setup.partners:
        aim = (
            "Players 1 and 3 are partners, against players 2 and 4. Nobody sees another's hand. "
            "Whoever has no cards left is out, and the first pair of which both are out "
            f"wins{prize}."
        )
        calls = (
            "\nAfter each turn, a player who still has cards makes one call, which everyone hears: "
            "SILENT, or CALL_1 to CALL_8. The rules give the calls no meaning."
        )
    return (
        f"You play the card game Elfer raus! The cards are {rules.numbers[0]} to "
        f"{rules.numbers[1]} in {colours}. {aim}\n"
        f"Cards are laid in a row for each colour. {rules.setup.starts} Any other card fits "
        f"only next to a card of its colour that is one higher or lower.{opening}\n"
        "If a card of yours fits, you must lay one. You may then lay more, one move at a time, or "
        "hold them back with END_TURN to block the others.\n"
        f"If none fits, you DRAW, which {draws}. A drawn card that fits is laid, and {after}. With "
        f"an empty pile you pass.{calls}"
    )


def _row(colour: int, table: Sequence[int]) -> str:
    numbers = [number_of(card) for card in table if colour_of(card) == colour]
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    text = " and ".join(f"{s[0]} to {s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
    return f"{COLOURS[colour]} {text or 'not started'}"


def _row_view(seen: Mapping[str, Any], rules: Rules) -> Iterator[str]:
    table, hand = _cards(seen["table"]), _cards(seen["hand"])
    yield f"Table: {'; '.join(_row(colour, table) for colour in range(rules.colours))}."
    yield f"Cards that fit: {_names(_cards(seen['fits']))}."
    yield f"Pile: {seen['pile_size']}."
    yield f"Your hand: {_names(hand)}."
    unseen = sorted({*rules.deck} - {*table, *hand})
    for seat in range(1, rules.players):
        text = f"Player {seat + 1} holds {seen['hand_sizes'][seat]}"
        if rules.setup.partners and not seen["hand_sizes"][seat]:
            text = f"Player {seat + 1} is out"
        elif seen["hand_sizes"][seat] == len(unseen):
            text += f", which can only be {_names(unseen)}"
        elif lacks := [card for card in unseen if seen["lacks"][seat, card]]:
            text += f", and is known not to hold {_names(lacks)}"
        yield f"{text}."
    if seen["has_laid"]:
        yield "You have laid a card in this turn."
    if rules.setup.partners:
        calls = (
            f"player {n} {action_name(SILENT + int(c))}" for n, c in enumerate(seen["calls"], 1)
        )
        yield f"Last calls: {', '.join(calls)}."
        if seen["calling"]:
            yield "Your turn is over, and you are to call."


def _guess_rules(players: int, prize: str) -> str:
    return (
        f"You play Ratefix, a guessing game with {CARDS} cards: 1 to {NUMBERS}, four times each. "
        f"In each trick {players} cards that nobody has seen lie face down, and everyone makes a "
        "sealed guess at their total. The closest guess takes the cards, and the lot decides a "
        f"tie. They stay face up and do not come again. Whoever takes the most cards wins{prize}."
    )


def _guess_view(seen: Mapping[str, Any], players: int) -> Iterator[str]:
    numbers = " ".join(map(str, sorted(map(number_of, _cards(seen["seen"])))))
    taken = ", ".join(f"player {seat + 1} has {seen['won'][seat]}" for seat in range(players))
    yield f"Numbers that are out: {numbers or 'none'}."
    yield f"Cards taken: {taken}."
    yield f"Tricks left, with this one: {seen['tricks_left']}."


def _past(moves: Sequence[Move | Guess | RoundEnd], players: int) -> Iterator[str]:
    seat = getattr(moves, "seat", None)
    if moves and seat is None:
        raise ElferError("moves must be those that an agent is given, which know their seat")

    def name(player: int) -> str:
        return f"player {(player - (seat or 0)) % players + 1}"

    for player, turn in itertools.groupby(moves, lambda move: getattr(move, "player", None)):
        *first, last = turn
        if isinstance(last, RoundEnd):
            for end in (*first, last):
                own = np.roll(getattr(end, "penalties", ()), -(seat or 0))
                yield f"- the round ends, with the penalties {', '.join(map(str, own))}"
        else:
            taker = getattr(last, "taker", None)
            taken = "" if taker is None else f", which go to {name(taker)}"
            yield f"- {name(player or 0)} {', '.join(map(str, (*first, last)))}{taken}"


def _match(moves: Moves, family: Family, players: int) -> list[str]:
    totals = np.roll(np.sum([(0,) * players, *moves.score_sheet], axis=0), -moves.seat)
    penalties: dict[Family, str] = {
        ROWS: "the sum of the numbers left in their hand",
        PARTNERS: "the sum of the numbers left in both hands of their pair",
    }
    penalty = penalties.get(family, "the number of cards that the others took")
    return [
        f"This is round {min(len(moves.score_sheet) + 1, moves.rounds)} of a match of "
        f"{moves.rounds} rounds. When a round ends, each player's penalty is {penalty}. Your aim "
        "is to win the match. The lowest total penalty wins it, not the most rounds.",
        f"Totals so far: {', '.join(f'player {n} has {t}' for n, t in enumerate(totals, 1))}.",
    ]


def checked_version(version: int) -> int:
    return whole_number("the prompt's version", version, 1, PROMPT_VERSION)


def looked_at(observation: Mapping[str, Any]) -> tuple[Family, Bytes, list[int]]:
    """The family, the checked observation and the legal actions."""
    try:
        seen, mask = np.asarray(observation["observation"]), observation["action_mask"]
    except (KeyError, IndexError, TypeError):
        raise ElferError('a prompt takes a dict of "observation" and "action_mask"') from None
    if seen.ndim != 1 or (family := family_of(seen[None])) is None:
        raise ElferError(f"a prompt takes one observation in v0, not the shape {seen.shape}")
    if not (legal := np.flatnonzero(as_masks(mask)).tolist()):
        raise ElferError("this seat has no move: it is off turn, or the round is over")
    return family, family.observation.checked(seen[None])[0], legal


def question(observation: Mapping[str, Any]) -> str:
    """The prompt's last two lines."""
    family, _, legal = looked_at(observation)
    return (
        f"Legal moves: {', '.join(map(family.action_name, legal))}\n"
        'End your reply with a line "Move: X", where X is one of them.'
    )


def prompt(observation: Mapping[str, Any], version: int = PROMPT_VERSION) -> Messages:
    """Put a decision into words: the rules, the seat's view and its legal moves.

    Args:
        observation: A dict of a `v0` `observation` and its `action_mask`. If it has `moves`, as
            that of an agent with `wants_moves` does, they are told too.
        version: Of the wording. Version 1 does not tell of a match.

    Returns:
        A list of one message from the user.

    Raises:
        ElferError: If the seat has no move to make.
    """
    family, checked, _ = looked_at(observation)
    seen = family.observation.split(checked)
    players = int(seen["players"])
    moves = observation.get("moves", ())
    tells_match = checked_version(version) > 1 and getattr(moves, "rounds", 1) > 1
    prize = " the round" if tells_match else ""
    if family.in_turns:
        in_force = rules_of(checked)
        rules, view = _row_rules(in_force, prize), _row_view(seen, in_force)
    else:
        rules, view = _guess_rules(players, prize), _guess_view(seen, players)
    past = [*_past(moves, players)]
    parts = [
        [rules, f"You are player 1 of {players}."],
        _match(moves, family, players) if tells_match else [],
        ["Since you were last asked:", *past] if past else [],
        [*view],
        [question(observation)],
    ]
    return [{"role": "user", "content": "\n\n".join("\n".join(part) for part in parts if part)}]
