"""What one seat has seen of a match, handed out piece by piece."""

from elfer_env.core.game import Game
from elfer_env.core.history import Guess, Move, Moves, RoundEnd


class SeatLog:
    """Replays the rounds on a copy, and keeps only what its seat saw."""

    def __init__(self, seat: int) -> None:
        self._seat = seat
        self._replay: Game | None = None
        self._untold: list[Move | Guess | RoundEnd] = []

    def watch(self, game: Game) -> None:
        """Catch up with a round. Each round is watched once more when it is over."""
        family, players, actions = game.rules.family, game.rules.players, game.actions
        replay = self._replay or next(game.positions())
        # A sealed guess tells nothing, so it waits until it is shown.
        new = actions[len(replay.actions) : family.shown(len(actions), players)]
        self._untold += family.seen_by([*map(replay._moved, new)], self._seat, players)
        if game.is_over:
            hand = game.hands[self._seat] if family.sees_own_hand else ()
            self._untold.append(RoundEnd(game.penalties, hand))
        self._replay = None if game.is_over else replay

    def untold(self, game: Game) -> Moves:
        """All that the seat saw since it was last told. A finished round was already watched."""
        if not game.is_over:
            self.watch(game)
        return Moves.of(self._seat, self._untold)

    def tell(self, game: Game) -> Moves:
        moves, self._untold = self.untold(game), []
        return moves
