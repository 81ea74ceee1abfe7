"""Plays given agents at given seats on given held-out deals, many games at once."""

from collections.abc import Sequence

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.core.arrays import Bytes, Ints
from elfer_env.core.chance import deal_key
from elfer_env.core.game import Game
from elfer_env.core.game_array import GameArray, as_actions
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, IllegalActionError
from elfer_env.files import PathLike
from elfer_env.records import Record


class AgentError(ElferError):
    """An agent raised, or played an illegal move. `record` is the game up to that moment."""

    def __init__(self, message: str, record: Record | None = None) -> None:
        super().__init__(message)
        self.record = record

    def saved(self, path: PathLike) -> "AgentError":
        """Write the record, and return the error with a word on where it is."""
        if self.record is None:
            return self
        self.record.save(path)
        return AgentError(f"{self}. The record of that game is {path}", self.record)


class Arena:
    """One batch of games, played to the end on construction.

    Args:
        lineups: [game, seat]: indices into `agents`.
        numbers: [game]: which of the seed's held-out deals.
        first_players: [game]: who starts, where the lot would decide.
    """

    def __init__(
        self,
        rules: Rules,
        agents: Sequence[Agent],
        lineups: Ints,
        seed: int,
        numbers: Ints,
        first_players: Ints | None = None,
    ) -> None:
        self.rules, self.agents, self.lineups = rules, agents, lineups
        self.seed, self.numbers = seed, numbers
        self._games = games = GameArray([rules], len(numbers))
        self._decisions: list[tuple[Ints, Ints]] = []
        games.deal(games.rows, deal_key(seed, held_out=True), numbers, first_players)
        #: [game]
        self.first_players = games.players(games.rows)
        live = games.rows
        while True:
            games.play_forced(live)
            live = live[~games.are_over(live)]
            if len(live) == 0:
                break
            movers = lineups[live, games.players(live)]
            for index, agent in enumerate(agents):
                if len(rows := live[movers == index]):
                    self._move(agent, rows)
        #: [game, seat]
        self.penalties = games.penalties(games.rows)

    def _given(self, agent: Agent, rows: Ints) -> tuple[Bytes, Bytes]:
        observations, masks = self._games.observe(rows, self._games.players(rows))
        return self._games.state(rows) if agent.sees_hidden_cards else observations, masks

    def _move(self, agent: Agent, rows: Ints) -> None:
        try:
            actions = as_actions(agent.act_batch(*self._given(agent, rows)), len(rows)).copy()
        except Exception as error:
            row = next((row for row in rows if self._raises(agent, row)), rows[0])
            raise self._blame(agent, row, f"raised {type(error).__name__}: {error}") from error
        try:
            self._games.check(rows, actions)
        except IllegalActionError:
            for row, action in zip(rows, actions, strict=True):
                try:
                    self.game(row).apply(action)
                except IllegalActionError as error:
                    raise self._blame(agent, row, f"played an illegal move: {error}") from None
        self._games.apply(rows, actions)
        self._decisions.append((rows, actions))

    def _raises(self, agent: Agent, row: int) -> bool:
        try:
            as_actions(agent.act_batch(*self._given(agent, np.array([row]))), 1)
        except Exception:
            return True
        return False

    def _blame(self, agent: Agent, row: int, what: str) -> AgentError:
        record = self.record(row)
        where = f"deal {self.numbers[row]}, move {len(record.game.actions) + 1}"
        return AgentError(f"{agent.name} ({where}) {what}", record)

    def game(self, row: int) -> Game:
        """One of the games, with its history."""
        number, first = self.numbers[row], self.first_players[row]
        game = Game(self.rules, self.seed, number=number, first_player=first, held_out=True)
        game.play_forced()
        for rows, actions in self._decisions:
            place = np.searchsorted(rows, row)
            if place < len(rows) and rows[place] == row:
                game.apply(actions[place])
                game.play_forced()
        return game

    def record(self, row: int) -> Record:
        return Record(self.game(row), tuple(self.agents[i].name for i in self.lineups[row]))


def rotations(lineup: Sequence[int], deals: Ints) -> tuple[Ints, Ints]:
    """Lineups [game, seat] and deals [game]: every deal with `lineup[0]` at each seat in turn."""
    turned = np.array([np.roll(lineup, seat) for seat in range(len(lineup))], np.int64)
    return np.tile(turned, (len(deals), 1)), np.repeat(deals, len(lineup)).astype(np.int64)
