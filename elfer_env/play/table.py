"""One person's match against agents. The terminal and the browser are two faces of it."""

from collections.abc import Sequence

from elfer_env.agents.base import PEEKS, Agent
from elfer_env.agents.registry import AgentLike, load_agent
from elfer_env.core.arrays import Observation
from elfer_env.core.chance import derive
from elfer_env.core.game import Game
from elfer_env.core.match import Match
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, IllegalActionError, whole_number
from elfer_env.records import Record
from elfer_env.render.view import View, view_of

YOU = "you"


def given_to(agent: Agent, game: Game) -> Observation:
    """What the agent decides on, as the current player."""
    seen = game.observe(game.current_player)
    return {**seen, "observation": game.state()} if agent.sees_hidden_cards else seen


def best_shipped(rules: Rules) -> str:
    """The default opponent and adviser."""
    return {"mini": "ismcts", "ratefix": "counter"}.get(rules.variant, "pretrained")


class Table:
    """The person has `seat`. `opponents` is one agent for all other seats, or one for each."""

    def __init__(
        self, match: Match, opponents: Sequence[AgentLike], seat: int = 0, adviser: AgentLike = None
    ) -> None:
        rules = match.rules
        self.match, self.seat = match, whole_number("seat", seat, 0, rules.players - 1)
        others = [(seat + steps) % rules.players for steps in range(1, rules.players)]
        named = list(opponents) or [best_shipped(rules)]
        if len(named) not in (1, len(others)):
            raise ElferError(f"name one opponent or {len(others)}, not {len(named)}")
        pairs = zip([*others, seat], [*(named * len(others))[: len(others)], adviser], strict=True)
        self._agents = {
            at: load_agent(agent or best_shipped(rules), derive(match.seed, "seat", at))
            for at, agent in pairs
        }
        for agent in self._agents.values():
            agent.check_rules(rules)
        if self._agents[seat].sees_hidden_cards:
            raise ElferError("hints cannot come from an agent that sees every hand")
        self.names = tuple(
            YOU if at == seat else agent.name + PEEKS * agent.sees_hidden_cards
            for at, agent in sorted(self._agents.items())
        )

    @property
    def game(self) -> Game:
        return self.match.game

    @property
    def is_my_turn(self) -> bool:
        return not self.game.is_over and self.game.current_player == self.seat

    @property
    def awaits_opponent(self) -> bool:
        return not self.game.is_over and not self.is_my_turn

    def view(self) -> View:
        return view_of(self.game, self.seat, self.names)

    def record(self) -> Record:
        return Record(self.game, self.names, self.match)

    def play(self, names: Sequence[str]) -> None:
        """Play the person's moves: all of them, or after an error none."""
        game = self.game.clone()
        for name in names:
            if game.is_over or game.current_player != self.seat:
                raise IllegalActionError(f"your turn is over before {name!r}")
            game.play(name)
        self.match.games[-1] = game

    def play_opponent(self) -> None:
        """One move of the opponent whose turn it is."""
        agent, action = self._agents[self.game.current_player], self.game.forced_action
        try:
            self.game.apply(agent.act(given_to(agent, self.game)) if action is None else action)
        except Exception as error:
            # Only the kind: an illegal move's reason would tell of the agent's hand.
            raise ElferError(f"{agent.name} failed to move ({type(error).__name__})") from error

    def hint(self) -> int:
        if not self.is_my_turn:
            raise ElferError("it is not your turn")
        return int(self._agents[self.seat].act(self.game.observe(self.seat)))
