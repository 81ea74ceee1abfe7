"""What one seat has seen of a match, handed out piece by piece."""

from elfer_env.core.arrays import Observation
from elfer_env.core.game import Game
from elfer_env.core.history import Guess, Move, Moves, RoundEnd


class SeatLog:
    """Replays the rounds on a copy, and keeps only what its seat saw."""

    _rounds, _keeps_forced = 1, False
    _score_sheet: tuple[tuple[int, ...], ...] = ()
    _forced: tuple[tuple[int, Observation], ...] = ()

    def __init__(self, seat: int, rounds: int = 1, keeps_forced: bool = False) -> None:
        self._seat, self._rounds, self._keeps_forced = seat, rounds, keeps_forced
        self._replay: Game | None = None
        self._untold: list[Move | Guess | RoundEnd] = []

    def watch(self, game: Game) -> None:
        """Catch up with a round. Each round is watched once more when it is over."""
        family, players, actions = game.rules.family, game.rules.players, game.actions
        replay = self._replay or next(game.positions())
        # A sealed guess tells nothing, so it waits until it is shown.
        new = actions[len(replay.actions) : family.shown(len(actions), players)]
        moves = []
        for place, action in enumerate(new, len(self._untold)):
            is_kept = self._keeps_forced and replay.current_player == self._seat
            if is_kept and replay.forced_action is not None:
                self._forced += ((place, replay.observe(self._seat)),)
            moves.append(replay._moved(action))
        self._untold += family.seen_by(moves, self._seat, players)
        if game.is_over:
            hand = game.hands[self._seat] if family.sees_own_hand else ()
            self._untold.append(RoundEnd(game.penalties, hand))
            self._score_sheet += (game.penalties,)
        self._replay = None if game.is_over else replay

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
