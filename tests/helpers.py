import random
from pathlib import Path

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from elfer_env import SILENT, Game, RecurrentAgent, Rules, evaluate, load_agent, parse_card

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"

ROW_SETUPS = [
    *(
        Rules(players, variant)
        for variant in ("classic", "number_change", "free_start", "junior")
        for players in range(2, 7)
    ),
    Rules(variant="mini"),
]
HOUSE_RULES = [
    *(Rules(each.players, each.variant, play_on_after_draw=True) for each in ROW_SETUPS),
    *(Rules(2, variant, drop_blue=False) for variant in ("classic", "number_change", "free_start")),
]
ROW_RULES = ROW_SETUPS + HOUSE_RULES
RATEFIX = [Rules(players, "ratefix") for players in range(2, 7)]
PARTNERS = Rules(variant="partners")
SETUPS = [*ROW_SETUPS, *RATEFIX, PARTNERS]
ALL_RULES = [*ROW_RULES, *RATEFIX, PARTNERS, Rules(4, "partners", play_on_after_draw=True)]

#: Settings under which a training run takes about a second.
TINY = {
    "players": 2,
    "steps": 3000,
    "num_envs": 32,
    "batch_size": 1024,
    "minibatch_size": 256,
    "eval_games": 20,
    "eval_points": 2,
    "threads": 1,
}
TINY_PAIR = TINY | {"players": 4, "variant": "partners", "steps": 1500}


@st.composite
def decks(draw, players=None, most_cards=80):
    """The arguments of `Rules` for any playable deck with at most that many cards to deal."""
    starts = {"classic": [11], "mini": [11], "number_change": [10, 11, 12], "junior": [1, 11]}
    variant = draw(st.sampled_from([*starts, "free_start"]))
    players = 2 if variant == "mini" else players or draw(st.integers(2, 6))
    colours = draw(st.integers(1, min(4, most_cards // 3)))
    longest = min(20, most_cards // colours + (variant == "junior"))
    length = longest - draw(st.integers(0, longest - 1))  # so that long rows are the simple case
    start = draw(st.sampled_from(starts.get(variant, range(1, 21))))
    low = draw(st.integers(max(1, start - length + 1), min(start, 21 - length)))
    laid_out = sum(low <= number < low + length for number in (1, 11)) * (variant == "junior")
    assume((most := colours * (length - laid_out) // players) > 0)
    return {
        "players": players,
        "variant": variant,
        "play_on_after_draw": draw(st.booleans()),
        "colours": colours,
        "numbers": (low, low + length - 1),
        "hand_size": draw(st.integers(1, most).map(lambda size: (size + most // 2) % most + 1)),
    }


def flags(settings):
    return [part for k, v in settings.items() for part in (f"--{k.replace('_', '-')}", str(v))]


def cards(names):
    return [parse_card(name) for name in names.split()]


def playing(game, seed=0):
    """Yields `game` before each of its random moves, and once more when it is over."""
    rng = random.Random(seed)
    while not game.is_over:
        yield game
        game.apply(rng.choice(game.legal_actions()))
    yield game


def played(rules, seed=0, moves=10_000):
    for game in playing(Game(rules, seed), seed):
        if len(game.actions) == moves:
            break
    return game


def same(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def rigged(rules, hands, pile="", first_player=None):
    """A deal with the named cards in place. The hands are filled up with cards that fit last."""
    hands = [cards(hand) for hand in [*hands, *[""] * (rules.players - len(hands))]]
    placed = {*cards(pile), *rules.laid_out, *(card for hand in hands for card in hand)}
    middle = 6 if rules.variant == "junior" else 11
    far_first = -1 if middle == 11 else 1
    rest = sorted(
        set(rules.deck) - placed,
        key=lambda card: (far_first * abs(card % 20 + 1 - middle), card),
    )
    for hand in hands:
        hand += [rest.pop(0) for _ in range(rules.hand_size - len(hand))]
    return Game.from_deal(rules, hands, cards(pile) + rest, first_player)


def play(game, names):
    for name in names.split():
        game.play(name)
    return game


def with_other_hidden_cards(game, seat, rng, swaps=12):
    """A twin whose deal differs in cards that `seat` never saw, after the same public moves."""
    deal, twin = game.deal, game
    piles = [*map(list, deal.hands), list(deal.pile)]
    known = {*game.table, *(game.hands[seat] if game.rules.is_row_game else ())}
    places = [(i, j) for i, pile in enumerate(piles) for j, c in enumerate(pile) if c not in known]
    for _ in range(swaps if len(places) > 1 else 0):
        (a, i), (b, j) = rng.sample(places, 2)
        piles[a][i], piles[b][j] = piles[b][j], piles[a][i]
        try:
            trial = Game.from_deal(game.rules, piles[:-1], piles[-1], deal.first_player, deal.lots)
            for action in game.actions:
                trial.apply(action)
            public = (trial.table, [*map(len, trial.hands)], trial.current_player)
            assert public == (game.table, [*map(len, game.hands)], game.current_player)
            assert [m[:3] for m in trial.history] == [m[:3] for m in game.history]
            twin = trial
        except (ValueError, AssertionError):  # the others could not have played as they did
            piles[a][i], piles[b][j] = piles[b][j], piles[a][i]
    return twin


def stop_at(share):
    """A `progress` that presses Ctrl-C."""

    def progress(done, *_):
        if done >= share:
            raise KeyboardInterrupt

    return progress


def toml(settings):
    return "".join(f"{key} = {value!r}\n" for key, value in settings.items())


def move(page, act):
    """Makes one move at the browser's table with `act`. False once the round is over."""
    page.wait_for_selector(".own.active, #download")
    if page.locator("#download").count():
        return False
    place = page.get_attribute(".own", "data-place")
    act()
    page.wait_for_selector(f'.own:not([data-place="{place}"])')
    return True


def press(page, key):
    """After a look at the table, as a person would. The page drops a key that comes sooner."""
    page.wait_for_timeout(420)
    page.keyboard.press(key)


def thrown_away(number):
    """A whole round in which a won endgame was lost: a held-out puzzle, answered wrongly."""
    from elfer_env.solver.endgame import endgame_values
    from elfer_env.text.puzzle_sets import held_out_games

    values = endgame_values(game := held_out_games()[number][1].clone())
    game.apply(min(values, key=values.get))
    return [*playing(game)][-1]


def a_choice():
    """An observation in which two cards can be laid, and those two."""
    for game in playing(Game(Rules(2), 0)):
        if len(legal := [action for action in game.legal_actions() if action < 80]) > 1:
            return game.observe(game.current_player), *legal[:2]
    raise AssertionError


def written(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def calls_of(agent, games=2):
    made = set()

    class Listener(RecurrentAgent):
        wants_moves = True

        def step(self, observation, memory):
            made.update(m.action for m in observation["moves"] if m.action >= SILENT)
            return load_agent("blocker").act(observation), None

    evaluate(agent, Listener(), PARTNERS, games=games)
    return made


def calling():
    return played(PARTNERS, moves=1)


def gae(gamma, gae_lambda):
    from elfer_env.training.algorithms.trajectories import lambda_advantages

    return lambda decisions: lambda_advantages(decisions, gamma, gae_lambda)
