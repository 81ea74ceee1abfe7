"""The one compiled call that a step of a one-game env takes.

It applies the action, plays the moves that nobody is asked for, and writes what the next seat
sees. It is `given` an action or a seat, as its task needs.
"""

from elfer_env.core.arrays import Array, Bytes, Ints, State
from elfer_env.core.common import rounds
from elfer_env.core.common.kernels import OVER, REFUSED
from elfer_env.core.common.state import NO_ACTION, NO_MOVE
from elfer_env.core.compiled.jit import inlined, jit

#: Play an action in the env's encoding, or in `v0`; play on without one; only show a seat's view.
CHOSEN, PLAIN, PLAY_ON, SHOW = range(4)
#: A seat's role: it is asked for every move, or only when it has a choice.
ASKED, CHOOSES = range(2)
INTERRUPTED = "the last step or reset was cut short, by Ctrl-C or an error: call reset()"


@inlined
def first_move(game: State, moves: Array | None, action: int, task: int) -> int:
    """The `v0` action that the task begins with, NO_ACTION or REFUSED."""
    if task >= PLAY_ON:
        return NO_ACTION
    if moves is not None and task == CHOSEN:
        action = moves[action] if action < len(moves) else NO_MOVE
    return action if rounds.is_legal(game, action) else REFUSED


@inlined
def _forced_move(game: State, roles: Bytes | None) -> int:
    if roles is None:  # every move is asked for, and the first start compiles less
        return NO_ACTION
    return NO_ACTION if game.over or roles[game.player] == ASKED else rounds.forced_action(game)


@inlined
def play(game: State, action: int, roles: Bytes | None, log: Array, end: int) -> int:
    """Play the action and the forced moves after it. They go into `log` from `end` on."""
    if action == NO_ACTION:
        action = _forced_move(game, roles)
    while action != NO_ACTION:
        rounds.apply(game, action)
        log[end], end, action = action, end + 1, _forced_move(game, roles)
    return end


@inlined
def show(game: State, seat: int, out: Array, mask: Bytes, moves: Array | None, work: Ints) -> None:
    """`moves` is None in `v0`, and so the compiler leaves the other encoding out."""
    if moves is None:
        rounds.look(game, seat, out, mask)
    else:
        rounds.look_compact(game, seat, work, out, mask, moves)


@jit
def step(
    log: Array,
    out: Array,
    mask: Bytes,
    moves: Array | None,
    work: Ints,
    roles: Bytes | None,
    games: Array,
    given: int,
    task: int,
) -> int:
    """`log` gets one more than the next player, and then the moves. Returns its end, or REFUSED."""
    game = games[0]
    action = first_move(game, moves, given, task)
    if action == REFUSED:
        return REFUSED
    end = 1 if task == SHOW else play(game, action, roles, log, 1)
    log[0] = 1 + (OVER if game.over else game.player)
    show(game, given if task == SHOW else game.player + 0, out, mask, moves, work)
    return end
