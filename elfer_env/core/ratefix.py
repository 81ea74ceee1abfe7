"""The engine of the guessing game: its rules and its observation.

The seats guess in order, but a guess stays sealed until the trick's last one is in.
"""

from elfer_env.core.arrays import Array, Bytes, State
from elfer_env.core.cards import CARDS, NUMBERS
from elfer_env.core.chance import below
from elfer_env.core.engine import NO_ACTION, card_at
from elfer_env.core.jit import inlined, jit
from elfer_env.core.layout import Field, Layout
from elfer_env.core.observation import seat_after, write_seats
from elfer_env.core.rules import MAX_PLAYERS
from elfer_env.core.state import NOBODY

#: A lot is a number below this, which any number of tied seats divides.
LOTS = 60

OBSERVATION = Layout(
    Field("seen", (CARDS,), 1, "The cards of past tricks."),
    Field("taken_by", (CARDS,), MAX_PLAYERS, "1 + the seat that took the card; 0 if none did."),
    Field("won", (MAX_PLAYERS,), CARDS, "Cards that each seat has taken."),
    Field(
        "guesses",
        (MAX_PLAYERS,),
        NUMBERS * MAX_PLAYERS,
        "Each seat's guess in the last trick; 0 before the first.",
    ),
    Field("tricks_left", (), NUMBERS, "Tricks to come, this one included."),
    Field("players", (), MAX_PLAYERS, "The number of players."),
)

STATE = Layout(
    *OBSERVATION,
    Field("holder", (CARDS,), MAX_PLAYERS, "1 + the seat in whose stack the card is, or 0."),
    Field("stack_place", (CARDS,), NUMBERS, "1 for the top of a stack, 2 for the next, or 0."),
    Field("sealed", (MAX_PLAYERS,), NUMBERS * MAX_PLAYERS, "This trick's guesses so far, or 0."),
    Field("player", (), MAX_PLAYERS - 1, "The observer's own seat number."),
)

SEEN, TAKEN_BY, WON, GUESSES = map(STATE.offset, ("seen", "taken_by", "won", "guesses"))
TRICKS_LEFT, PLAYERS, HOLDER = map(STATE.offset, ("tricks_left", "players", "holder"))
STACK_PLACE, SEALED, PLAYER = map(STATE.offset, ("stack_place", "sealed", "player"))


@jit
def start(game: State) -> bool:
    for seat in range(MAX_PLAYERS):
        game.sealed[seat] = game.shown[seat] = game.won[seat] = 0
    for card in range(CARDS):
        game.taken_by[card] = NOBODY
    for trick in range(game.hand_size):
        game.lots[trick] = below(game.rng, LOTS)
    game.trick = game.player = game.first_player = 0
    return True


@inlined
def is_legal(game: State, action: int) -> bool:
    return bool(not game.over and game.players <= action <= NUMBERS * game.players)


@inlined
def forced_action(game: State) -> int:
    return NO_ACTION


@inlined
def _closest(game: State, total: int) -> int:
    """The seat with the closest guess. Among equally close ones the lot decides."""
    best, tied = NUMBERS * MAX_PLAYERS, 0
    for seat in range(game.players):
        miss = abs(game.sealed[seat] - total)
        if miss < best:
            best, tied = miss, 0
        tied += miss == best
    skip = game.lots[game.trick] % tied
    for seat in range(game.players):
        if abs(game.sealed[seat] - total) == best:
            if skip == 0:
                return seat
            skip -= 1
    return NOBODY


@jit
def apply(game: State, action: int) -> None:
    """Seal a guess. The last one turns the trick over."""
    game.sealed[game.player] = action
    game.player = seat_after(game, game.player + 0, 1)
    if game.player != 0:
        return
    total = 0
    for seat in range(game.players):
        total += card_at(game, seat * game.hand_size + game.trick) % NUMBERS + 1
    taker = _closest(game, total)
    game.won[taker] += game.players
    for seat in range(game.players):
        game.taken_by[card_at(game, seat * game.hand_size + game.trick)] = taker
        game.shown[seat], game.sealed[seat] = game.sealed[seat], 0
    game.trick += 1
    game.over = game.trick == game.hand_size


@inlined
def worst_penalty(game: State) -> int:
    return int(game.players * game.hand_size)


@inlined
def penalty(game: State, seat: int) -> int:
    """The dealt cards that a seat did not take, so that the lowest wins here too."""
    return int(worst_penalty(game) - game.won[seat])


@inlined
def points(game: State, penalty: int) -> float:
    return (worst_penalty(game) - penalty) / worst_penalty(game)


@inlined
def write_mask(game: State, mask: Array) -> None:
    for guess in range(len(mask)):
        mask[guess] = is_legal(game, guess)


@jit
def observe(game: State, seat: int, out: Bytes) -> None:
    for card in range(CARDS):
        out[SEEN + card] = game.taken_by[card] != NOBODY
    write_seats(game, seat, game.taken_by, out, TAKEN_BY)
    for steps in range(MAX_PLAYERS):
        other = seat_after(game, seat, steps) if steps < game.players else steps
        out[WON + steps] = game.won[other]
        out[GUESSES + steps] = game.shown[other]
    out[TRICKS_LEFT] = game.hand_size - game.trick
    out[PLAYERS] = game.players


@jit
def reveal(game: State, seat: int, out: Bytes) -> None:
    for index in range(HOLDER, PLAYER):
        out[index] = 0
    for steps in range(game.players):
        other = seat_after(game, seat, steps)
        out[SEALED + steps] = game.sealed[other]
        for trick in range(game.trick, game.hand_size):
            card = card_at(game, other * game.hand_size + trick)
            out[HOLDER + card] = 1 + steps
            out[STACK_PLACE + card] = 1 + trick - game.trick
    out[PLAYER] = seat
