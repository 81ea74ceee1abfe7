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
def begin(
    game: State, given: int, task: int, moves: Array | None, roles: Bytes | None, log: Array
) -> int:
    """Play what the task asks for. Returns the end of `log`, or REFUSED."""
    if task == SHOW:
        return 1
    action = NO_ACTION if task == PLAY_ON else given
    if moves is not None and task == CHOSEN:
        action = moves[given] if given < len(moves) else NO_MOVE
    if task != PLAY_ON and not rounds.is_legal(game, action):
        return REFUSED
    return play(game, action, roles, log, 1)


@inlined
def finish(
    game: State,
    given: int,
    task: int,
    log: Array,
    out: Array,
    mask: Bytes,
    moves: Array | None,
    work: Ints,
) -> None:
    """Write who is to move, and a seat's view."""
    log[0] = 1 + (OVER if game.over else game.player)
    seat = given if task == SHOW else game.player + 0
    if moves is None:  # in `v0`, so the compiler leaves the other encoding out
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
    end = begin(games[0], given, task, moves, roles, log)
    if end != REFUSED:
        finish(games[0], given, task, log, out, mask, moves, work)
    return end
