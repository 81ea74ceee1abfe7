"""Game records: JSON with the rules, the deal and the moves by name."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field

from elfer_env.core.cards import card_name, split_names
from elfer_env.core.game import Game
from elfer_env.core.match import MAX_ROUNDS, Match
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted, whole_number
from elfer_env.files import (
    PathLike,
    about,
    check_stamp,
    parse_json,
    plain_keys,
    read_text,
    stamp,
    write_atomically,
)
from elfer_env.settings import Count, Flag, RulesSettings, Settings

RECORD_VERSION = 1


class _Round(Settings):
    hands: list[Any]
    pile: list[Any] | str
    first_player: Count | None = None
    lots: list[Count] | None = None
    moves: list[Any] | str = ""
    forfeited: Flag = False


class _MatchSettings(Settings):
    rounds: Count = Field(ge=1, le=MAX_ROUNDS)
    seed: Count = Field(ge=0)
    earlier_rounds: list[Any] = Field(default_factory=list)


class _File(_Round):
    rules: dict[str, Any]
    names: list[Annotated[str, Field(max_length=1000)]] = Field(default_factory=list)
    match: dict[str, Any] | None = None


@dataclass(frozen=True)
class Record:
    """A round, finished or not, with who played it and the match that it is the latest of."""

    game: Game
    names: tuple[str, ...] = ()
    match: Match | None = None

    @property
    def games(self) -> list[Game]:
        """Every round that the record holds."""
        return [self.game] if self.match is None else self.match.games

    def round(self, number: int | None) -> Game:
        """Round `number`, counted from 1; with None, the latest."""
        if number is None:
            return self.games[-1]
        return self.games[whole_number("round", number, 1, len(self.games)) - 1]

    def to_json(self) -> str:
        """The text of the record's file."""
        data = {**stamp("record", RECORD_VERSION), "rules": vars(self.game.rules)}
        if self.names:
            data["names"] = list(self.names)
        data |= _round_to_dict(self.game)
        if self.match is not None:
            earlier = [_round_to_dict(game) for game in self.match.games[:-1]]
            # The seed is text, because JavaScript and spreadsheets round large numbers.
            seed = str(self.match.seed)
            data["match"] = {"rounds": self.match.rounds, "seed": seed, "earlier_rounds": earlier}
        return json.dumps(data, indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Replay the record in `text`. An `ElferError` names the first move that is wrong."""
        file = _File.parse(check_stamp(parse_json(text), "record", RECORD_VERSION))
        given = {k: v for k, v in plain_keys("rules", file.rules).items() if v is not None}
        rules = RulesSettings.parse({"players": len(file.hands)} | given).rules
        if len(file.names) not in (0, rules.players):
            raise ElferError(f"has {len(file.names)} names for {rules.players} players")
        game = _replay(rules, file)
        match = None if file.match is None else _match(game, _MatchSettings.parse(file.match))
        return cls(game, tuple(file.names), match)

    def save(self, path: PathLike) -> None:
        """Write the record to `path`, whole or not at all."""
        write_atomically(path, self.to_json().encode(errors="backslashreplace"))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and replay the record at `path`. An `ElferError` names what is wrong with it."""
        with about(path):
            return cls.from_json(read_text(path))


def _round_to_dict(game: Game) -> dict[str, Any]:
    deal, family, turns = game.deal, game.rules.family, list[list[str]]()
    previous = None
    for move, action in zip(game.history, game.actions, strict=True):
        if move.player != previous if family.in_turns else move.player == 0:
            turns.append([])
        turns[-1].append(family.action_name(action))
        previous = move.player
    return {
        "hands": [" ".join(map(card_name, hand)) for hand in deal.hands],
        "pile": " ".join(map(card_name, deal.pile)),
        **({"first_player": deal.first_player} if deal.lots is None else {"lots": deal.lots}),
        "moves": [" ".join(turn) for turn in turns],
        **({} if game.forfeited is None else {"forfeited": True}),
    }


def _replay(rules: Rules, played: _Round) -> Game:
    game = Game.from_deal(rules, played.hands, played.pile, played.first_player, played.lots)
    entries = [played.moves] if isinstance(played.moves, str) else played.moves
    names = (name for entry in entries for name in split_names(str(entry)))
    for number, name in enumerate(names, 1):
        try:
            game.play(name)
        except ElferError as error:
            shown = name if re.fullmatch(r"\w{1,12}", name) else quoted(name)
            raise ElferError(f"move {number} ({shown}): {error}") from None
    if played.forfeited:
        game.forfeit()
    return game


def _match(game: Game, settings: _MatchSettings) -> Match:
    if len(settings.earlier_rounds) >= settings.rounds:
        raise ElferError(f"holds more than the match's {settings.rounds} rounds")
    match = Match(game.rules, settings.rounds, settings.seed)
    match.games = []
    for number, played in enumerate(settings.earlier_rounds, 1):
        with about(f"round {number}"):
            match.games.append(_replay(game.rules, _Round.parse(played)))
            if not match.game.is_over:
                raise ElferError("is not finished, yet another follows")
    match.games.append(game)
    return match
