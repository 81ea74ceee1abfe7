"""A round from deal to reward, the same for every family."""

from typing import Any, get_args

from numba.extending import overload

from elfer_env.core.arrays import Array, Bytes, State
from elfer_env.core.common.families import FAMILIES
from elfer_env.core.common.state import NO_ACTION, NOBODY
from elfer_env.core.compiled.cardset import load, pop
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.compiled.linking import LINKED
from elfer_env.core.rng import below, seed_game, shuffle
from elfer_env.options import Reward

REWARDS: tuple[Reward, ...] = get_args(Reward)


def _of_its_family(name: str) -> Any:
    """The function of that name in a game's family, which its state's type tells the compiler."""

    def function(game: State, *args: Any) -> Any:
        raise NotImplementedError("only compiled code can call this")

    def choose(game: Any, *args: Any) -> Any:
        (family,) = (each for each in FAMILIES if set(each.dtype.names or ()) == set(game.fields))
        (chosen,) = (vars(module)[name] for module in family.compiled if name in vars(module))
        call = lambda game, *args: chosen(game, *args)  # noqa: E731
        call.__qualname__ = f"either.{name}"  # cached code is linked by name
        return call

    overload(function, jit_options=LINKED, strict=False)(choose)
    return function


start = _of_its_family("start")
is_legal = _of_its_family("is_legal")
forced_action = _of_its_family("forced_action")
substitute = _of_its_family("substitute")
apply = _of_its_family("apply")
penalty = _of_its_family("penalty")
worst_penalty = _of_its_family("worst_penalty")
points = _of_its_family("points")
write_mask = _of_its_family("write_mask")
observe = _of_its_family("observe")
reveal = _of_its_family("reveal")


@jit
def deal(game: State, key: int, number: int, first_player: int) -> None:
    """Shuffle and deal game `number` of a key. With NOBODY as first player the lot decides."""
    seed_game(game.rng, key, number)
    game.number, game.over, game.forfeited = number, False, NOBODY
    lot = below(game.rng, game.players + 0)  # always drawn: the cards do not depend on who starts
    cards = load(game.deck) - load(game.laid_out)
    for place in range(game.shuffled_size):
        game.shuffled[place], cards = pop(cards)
    while True:
        shuffle(game.rng, game.shuffled, game.shuffled_size + 0)
        game.first_player = lot if first_player == NOBODY else first_player
        if start(game):
            return


@jit
def play_forced(game: State) -> None:
    """Play on until someone has a choice."""
    while not game.over:
        action = forced_action(game)
        if action == NO_ACTION:
            return
        apply(game, action)


@inlined
def apply_or_forfeit(game: State, action: int) -> None:
    if is_legal(game, action):
        apply(game, action)
    else:
        game.over, game.forfeited = True, game.player


@inlined
def look(game: State, seat: int, out: Bytes, mask: Bytes) -> None:
    """Write a seat's observation and mask. Off turn the mask is all zero."""
    observe(game, seat, out)
    if seat == game.player and not game.over:
        write_mask(game, mask)
    else:
        for action in range(len(mask)):
            mask[action] = 0


@jit
def final_penalty(game: State, seat: int) -> int:
    """After a forfeit the offender has the worst penalty there is, and the others none."""
    if game.forfeited == NOBODY:
        return int(penalty(game, seat))
    return int(worst_penalty(game)) if seat == game.forfeited else 0


@jit
def pay(game: State, for_points: bool, rounds: int, out: Array) -> None:
    """Turn the total penalties of that many rounds into rewards. A tie shares the win."""
    winners, best = 0, out[0]
    for seat in range(game.players):
        if out[seat] < best:
            winners, best = 0, out[seat]
        winners += out[seat] == best
    for seat in range(game.players):
        if for_points:  # the sum of each round's, since they are linear in the penalty
            out[seat] = points(game, int(out[seat])) + (rounds - 1) * points(game, 0)
        else:
            share = (out[seat] == best) / winners
            out[seat] = share - (1 - share) / (game.players - 1)


@jit
def write_rewards(game: State, for_points: bool, out: Array) -> None:
    """The rewards of a round that is over."""
    for seat in range(game.players):
        out[seat] = final_penalty(game, seat)
    pay(game, for_points, 1, out)
