"""What one seat has seen of a match, handed out piece by piece."""

from elfer_env.core.arrays import Observation
from elfer_env.core.cards import SILENT
from elfer_env.core.game import Game
from elfer_env.core.history import Guess, Move, Moves, RoundEnd
from elfer_env.core.partners.observation import without_calls


class SeatLog:
    """Replays the rounds on a copy, and keeps what its seat saw: without calls if it `is_deaf`."""

    _rounds, _keeps_forced, _is_deaf = 1, False, False
    _score_sheet: tuple[tuple[int, ...], ...] = ()
    _forced: tuple[tuple[int, Observation], ...] = ()

    def __init__(
        self, seat: int, rounds: int = 1, keeps_forced: bool = False, is_deaf: bool = False
    ) -> None:
        self._is_deaf = is_deaf
        self._seat, self._rounds, self._keeps_forced = seat, rounds, keeps_forced
        self._replay: Game | None = None
        self._untold: list[Move | Guess | RoundEnd] = []

    def watch(self, game: Game) -> None:
        """Catch up with a round. Each round is watched once more when it is over."""
        family, players, actions = game.rules.family, game.rules.players, game.actions
        replay = self._replay or next(game.positions())
        # A sealed guess tells nothing, so it waits until it is shown.
        new = actions[len(replay.actions) : family.shown(len(actions), players)]
        moves: list[Move | Guess] = []
        for action in new:
            is_kept = self._keeps_forced and replay.current_player == self._seat
            if is_kept and replay.forced_action is not None:
                self._forced += ((len(self._untold) + len(moves), self._observed(replay)),)
            move = replay._moved(action)
            if not (self._is_deaf and action >= SILENT):
                moves.append(move)
        self._untold += family.seen_by(moves, self._seat, players)
        if game.is_over:
            hand = game.hands[self._seat] if family.sees_own_hand else ()
            self._untold.append(RoundEnd(game.penalties, hand))
            self._score_sheet += (game.penalties,)
        self._replay = None if game.is_over else replay

    def _observed(self, game: Game) -> Observation:
        seen = game.observe(self._seat)
        if self._is_deaf:
            seen["observation"] = without_calls(seen["observation"])
            seen["action_mask"] = seen["action_mask"][:SILENT]
        return seen

    def untold(self, game: Game) -> Moves:
        """All that the seat saw since it was last told. A finished round was already watched."""
        if not game.is_over:
            self.watch(game)
        moves = Moves.of(self._seat, self._untold)
        moves.rounds, moves.score_sheet = self._rounds, self._score_sheet
        moves._forced = self._forced
        return moves

    def tell(self, game: Game) -> Moves:
        moves, self._untold, self._forced = self.untold(game), [], ()
        return moves
