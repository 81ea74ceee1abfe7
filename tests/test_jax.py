import contextlib
import functools
import io
import pickletools
import re
import runpy
import subprocess
import sys
from typing import Literal
from xml.etree import ElementTree

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest
from flax import serialization
from hypothesis import given, settings
from hypothesis import strategies as st
from pgx.experimental import auto_reset as pgx_auto_reset
from scipy import stats

from elfer_env import OBSERVATION, ElferError, Game, Rules, compact, evaluate, load_agent
from elfer_env.core.encoding import Encoder
from elfer_env.core.variants import VARIANTS
from elfer_env.evaluation import RunLog
from elfer_env.jax import JaxAgent, SoloEnv, auto_reset, make

from helpers import ROOT, STORED, decks, playing

GAMES = [
    Rules(2),
    Rules(3, "number_change", play_on_after_draw=True),
    Rules(5, "free_start"),
    Rules(6, "junior"),
    Rules(variant="mini"),
    Rules(3, "ratefix"),
]
GAMES += [Rules(variant=name) for name in VARIANTS if name not in {each.variant for each in GAMES}]


@pytest.fixture(autouse=True)
def compile_quickly(request):
    """Compiling is most of a short test. The slow ones and the soak have the optimisations on."""
    jax.config.update("jax_disable_most_optimizations", "slow" not in request.keywords)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def assert_same_bits(ours, theirs):
    ours = np.asarray(ours)
    assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes()), (ours, theirs)


def assert_plays_alike(rules, encoding, reward, seeds):
    """Random games. Every third ends with an illegal move."""
    env, encoder = make(rules, encoding=encoding, reward=reward), Encoder(encoding, [rules])
    best = load_agent(
        name := "caller" if rules.variant == "partners" else rules.family.baselines[-1]
    )

    @jax.jit
    def step(state, action, seat):
        others = env.observe(state, seat), env.act(name, state, jax.random.key(0))
        return env.step(state, action), *others

    def shown(game, seat):
        observation, mask, slots = encoder.shown(*(x[None] for x in game.observe(seat).values()))
        return observation[0], mask[0], slots.moves[0].tolist() if slots else range(len(mask[0]))

    for seed in seeds:
        game, rng = Game(rules, seed), np.random.default_rng(seed)
        state = env.init_from(game.deal)
        while not game.is_over:
            observation, mask, moves = shown(game, game.current_player)
            assert (state.current_player, state.terminated) == (game.current_player, False)
            assert_same_bits(state.observation, observation)
            assert_same_bits(state.legal_action_mask, mask != 0)
            assert not np.any(np.asarray(state.rewards))
            forfeits = seed % 3 == 2 and rng.random() < 0.05
            illegal = [-1, len(mask), *np.flatnonzero(mask == 0)[:2]]
            action = int(rng.choice(illegal if forfeits else np.flatnonzero(mask)))
            state, other, choice = step(state, action, seat := int(rng.integers(rules.players)))
            assert_same_bits(other, shown(game, seat)[0])
            assert moves[int(choice)] == best.act(game.observe(game.current_player))
            game.forfeit() if forfeits else game.apply(moves[action])
        assert_same_bits(state.rewards, np.float32(game.rewards(reward)))
        assert_same_bits(state.observation, shown(game, game.current_player)[0])
        after = step(state, -5, 0)[0]
        assert (after.terminated, after.legal_action_mask.all(), after.rewards.any()) == (1, 1, 0)
        assert_same_bits(after.observation, np.asarray(state.observation))


@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize("rules", GAMES, ids=str)
def test_it_is_the_main_engine_bit_for_bit(rules, encoding):
    assert_plays_alike(rules, encoding, "win" if encoding == "v0" else "points", range(9))


def test_so_it_is_in_partners_where_a_seat_goes_out_with_its_first_card():
    rules = Rules(4, "partners", play_on_after_draw=True, colours=2, numbers=(8, 13), hand_size=1)
    assert_plays_alike(rules, "v0", "win", range(30))


def test_a_solo_env_has_the_partner_that_was_asked_for():
    def mean_reward(partner):
        env = SoloEnv(variant="partners", partner=partner, colours=2, hand_size=6)

        def play(key):
            def move(state):
                own = jax.random.fold_in(key, state._step_count)
                return env.step(state, env.act("caller", state, own), own)

            return jax.lax.while_loop(lambda state: ~state.terminated, move, env.init(key)).rewards

        return float(jax.jit(jax.vmap(play))(keys(600)).mean())

    options = {"variant": "partners", "colours": 2, "hand_size": 6}
    expected = 2 * evaluate("caller", partner="random", **options).win_rate - 1
    assert mean_reward("random") == pytest.approx(expected, abs=0.12)
    assert mean_reward(lambda observation, mask, key: -1) == -1  # its forfeit loses for the pair


@settings(max_examples=6)
@given(decks(), st.sampled_from(["v0", "compact"]), st.sampled_from(["win", "points"]))
def test_so_it_is_with_any_deck(deck, encoding, reward):
    assert_plays_alike(Rules(**deck), encoding, reward, range(6))


@pytest.mark.parametrize("rules", [Rules(variant="mini"), Rules(3, "junior")], ids=str)
def test_its_own_deals_have_the_same_distribution(rules):
    states = jax.jit(jax.vmap(make(rules).init))(keys(4000))
    games = [Game(rules, 0, number=number) for number in range(4000)]
    theirs = np.array([game.observe(game.current_player)["observation"] for game in games])
    hands = [OBSERVATION.split(np.asarray(each))["hand"] for each in (states.observation, theirs)]
    starters = np.asarray(states.current_player), [game.current_player for game in games]
    for counts in ([each.sum(axis=0) for each in hands], [*map(np.bincount, starters)]):
        assert stats.chi2_contingency(np.array(counts)[:, counts[1] > 0]).pvalue > 0.001


@pytest.mark.parametrize(
    "env",
    [make(variant="mini"), SoloEnv(variant="ratefix", encoding="compact")],
    ids=["all", "one"],
)
def test_it_passes_the_api_test_of_pgx(env, monkeypatch, tmp_path):
    module = sys.modules[pgx.api_test.__module__]
    monkeypatch.setattr(module, "EnvId", Literal["elfer_raus"])  # it knows only its own games
    # As released, this one takes only batches, so the test fails for Pgx's own games too.
    monkeypatch.setattr(
        module,
        "act_randomly",
        jax.jit(lambda key, mask: jax.random.categorical(key, jnp.log(mask))),
    )
    pgx.api_test(env, 2)
    state = jax.jit(env.init)(keys(1)[0])
    assert state.observation.shape == env.observation_shape
    assert (*state.legal_action_mask.shape, *state.rewards.shape) == (
        env.num_actions,
        env.num_players,
    )
    assert ElementTree.fromstring(state.to_svg()).tag.endswith("svg")


def played(env, step, agent, games, steps):
    @jax.jit
    def run(states, steps_keys):
        def one(states, key):
            own, theirs = jax.random.split(key, (2, games))
            actions = jax.vmap(functools.partial(env.act, agent))(states, own)
            return (states := jax.vmap(step)(states, actions, theirs)), states

        return jax.lax.scan(one, states, steps_keys)[1]

    return run(jax.jit(jax.vmap(env.init))(keys(games)), keys(steps, 1))


def test_our_auto_reset_gives_what_that_of_pgx_gives():
    env = make(variant="mini")
    steps = auto_reset(env), pgx_auto_reset(env.step, env.init)
    ours, theirs = (played(env, step, "random", 70, 40) for step in steps)
    assert ours.terminated.sum(axis=1).max() > 4  # more than are dealt at once
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))
    first = jax.tree.map(lambda each: each[0, 0], ours)
    alone, with_one_key = steps[0], jax.vmap(steps[0], (None, 0, None))
    results = [
        jax.jit(f)(first, a, keys(1)[0])
        for f, a in ((alone, -1), (with_one_key, -jnp.ones(2, int)))
    ]
    assert (results[0].observation == results[1].observation).all()
    ended = jax.jit(env.step)(first.replace(terminated=jnp.bool(0)), -1)
    assert (ended.rewards.any(), jax.jit(alone)(ended, 0, keys(1)[0]).rewards.any()) == (1, 0)


@pytest.mark.parametrize(
    ("rules", "agent", "opponents"),
    [
        (Rules(3, colours=2, numbers=(5, 17), hand_size=8), "greedy", "blocker"),
        (Rules(2, "ratefix"), "random", "counter"),
        (Rules(variant="mini"), "blocker", "blocker"),
    ],
    ids=["rows", "ratefix", "few choices"],
)
@pytest.mark.slow
def test_one_seat_wins_as_often_as_in_an_evaluation(rules, agent, opponents):
    env = SoloEnv(rules, opponents=opponents, encoding="compact")
    states = played(env, auto_reset(env), agent, 256, 100)
    is_forced = np.asarray(states.legal_action_mask.sum(axis=2) == 1)
    assert (states._step_count[is_forced] == 0).all()
    assert states.terminated[1:][is_forced[:-1]].all()
    rewards = np.asarray(states.rewards)[np.asarray(states.terminated)]
    share = (1 + rewards.mean() * (rules.players - 1)) / rules.players
    assert share == pytest.approx(evaluate(agent, opponents, rules, games=4000).win_rate, abs=0.035)


@pytest.mark.parametrize("rules", [Rules(3), Rules(variant="partners")], ids=str)
def test_the_portable_agent_chooses_as_in_the_main_engine(rules):
    env, name = make(rules), "pretrained-portable-v1"
    state, moves = jax.jit(jax.vmap(env.init))(keys(16)), []
    act = jax.jit(jax.vmap(lambda state: env.act(name, state, None)))
    step = jax.jit(jax.vmap(env.step))
    for _ in range(40):
        theirs = load_agent(name).act_batch(state.observation, state.legal_action_mask)
        moves.append(act(state) == theirs)
        state = step(state, theirs)
    assert np.mean(moves) > 0.99  # rounding may break a tie the other way


def test_each_seat_has_its_own_opponent():
    guesses = [lambda _, mask, key, guess=guess: guess for guess in (7, 9)]
    env = SoloEnv(variant="ratefix", opponents=[guesses[0], guesses[1], guesses[0]])
    states = played(env, env.step, "counter", 8, 2)
    seen = env.rules.family.observation.split(np.asarray(states.observation[0]))
    assert (seen["guesses"][:, 1:4] == [7, 9, 7]).all()


def test_an_opponent_may_be_a_function_and_loses_by_an_illegal_move():
    for guess, reward in ((lambda mask: mask.argmax(), 1), (lambda mask: -1, 1)):
        env = SoloEnv(variant="ratefix", players=2, opponents=lambda _, m, key, g=guess: g(m))
        states = played(env, env.step, "counter", 8, 21)
        assert (states.rewards.sum(axis=0) == reward).all()
        assert states.terminated[0].all() == (guess(np.ones(2)) == -1)


def linear(params, observations):
    return jax.nn.relu(observations @ params["weights"]), observations[:, 0]


@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize("rules", [Rules(2), Rules(3, "ratefix")], ids=str)
def test_an_agent_makes_the_choices_of_its_policy(rules, encoding):
    env = make(rules, encoding=encoding)
    shape = (*env.observation_shape, env.num_actions)
    params = {"weights": np.random.default_rng(0).uniform(size=shape).astype(np.float32)}
    agent = JaxAgent(lambda p, x: abs(x) @ p["weights"], params, env)
    for game in playing(Game(rules, 0)):
        if not game.is_over:
            seen = game.observe(game.current_player)
            shown, mask = compact.encode(*seen.values()) if encoding == "compact" else seen.values()
            best = np.where(mask, abs(shown) @ params["weights"], -1).argmax()
            plain = (
                compact.action_to_v0(seen["observation"], best) if encoding == "compact" else best
            )
            assert agent.act(seen) == plain


def test_a_stored_agent_holds_nothing_of_jax_and_plays_alike(tmp_path):
    env = make(players=2, encoding="compact")
    params = {"weights": jax.random.normal(keys(1)[0], (*env.observation_shape, env.num_actions))}
    with RunLog(tmp_path / "run", "mine", 0, players=2, games=20) as log:
        log.measure(agent := JaxAgent(jax.jit(linear), params, env), 1)
    pickletools.dis((tmp_path / "run/agent.pickle").read_bytes(), listing := io.StringIO())
    assert not re.search(r"UNICODE +'(jax|jaxlib|flax)\.", listing.getvalue())
    assert not re.search(rb"\.py|tests", (tmp_path / "run/agent.pickle").read_bytes())
    assert agent.identity() is None  # like every object that states none
    for players in (2, 5):
        one, other = (
            evaluate(a, players=players, games=300) for a in (agent, f"trusted:{log.path}")
        )
        assert one.mean_penalty == other.mean_penalty
    assert evaluate(
        f"trusted:{STORED}/jax-run-1", players=2, games=200
    ).mean_penalty == pytest.approx(33.56, abs=0.5)


@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_states_go_through_flax(encoding):
    env = make(variant="mini", encoding=encoding)
    states, others = (jax.jit(jax.vmap(env.init))(keys(3, seed)) for seed in range(2))
    restored = serialization.from_bytes(
        {"states": others}, serialization.to_bytes({"states": states})
    )
    assert jax.tree.all(jax.tree.map(np.array_equal, restored["states"], states))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_an_opponent_in_a_forked_worker_says_what_to_do():
    env = make(players=2, encoding="compact")
    agent = JaxAgent(lambda _, observations: observations[:, :9], None, env)
    evaluate(agent, players=2, games=2)
    options = {"players": 2, "opponents": agent, "vector_kwargs": {"context": "fork"}}
    with (
        contextlib.closing(gymnasium.make_vec("elfer/ElferRaus-v0", 1, "async", **options)) as envs,
        pytest.raises(ElferError, match='"context": "spawn"'),
    ):
        info = envs.reset(seed=0)[1]
        for _ in range(20):
            envs.step_async(info["action_mask"].argmax(axis=1))
            info = envs.step_wait(20)[-1]
    assert evaluate(agent, players=2, games=2).games == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env, state: env.step(state, 1.0), "one whole number"),
        (lambda env, state: env.step(state, jnp.zeros(2, int)), "one whole number"),
        (lambda env, state: env.step(jax.tree.map(lambda x: x[None], state), 0), "jax.vmap"),
        (lambda env, state: env.observe(jax.tree.map(lambda x: x[None], state)), "jax.vmap"),
        (lambda env, state: SoloEnv(opponents=lambda *seen: seen[1]).init(keys(1)[0]), "one whole"),
        (lambda env, state: env.act("counter", state, None), "blocker"),
        (lambda env, state: env.observe(state, np.int64(2)), "player_id"),
        (lambda env, state: env.init_from(Game(Rules(3), 0).deal), "2 hands"),
        (lambda env, state: env.init_from(Game()), "takes a Deal"),
        (lambda env, state: auto_reset(env.step), "the env itself"),
        (lambda env, state: make(encodng="v0"), "encoding"),
        (lambda env, state: SoloEnv(opponents="pretrained"), "JAX agent"),
        (lambda env, state: SoloEnv(players=4, opponents=["random"] * 2), "one opponent or 3"),
        (lambda env, state: SoloEnv(variant="junior", opponents="pretrained-portable-v1"), "JAX"),
        (lambda env, state: SoloEnv(variant="mini").step(state, 0), "needs a key"),
        (lambda env, state: JaxAgent(lambda p, x: x, None, env), "must return logits"),
    ],
)
def test_a_mistake_is_named(call, message):
    env = make(variant="mini")
    state = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.init, jax.random.key(0)))
    with pytest.raises(ElferError, match=message):
        call(env, state)


def test_nothing_else_imports_jax_and_its_absence_is_named():
    code = """
import sys
sys.modules["jax"] = None
import elfer_env.cli, elfer_env.evaluation, elfer_env.text.env
import elfer_env.jax
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert 'pip install ".[jax]"' in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_example_learns_and_ends_in_a_report(tmp_path, capsys):
    main = runpy.run_path(str(ROOT / "training/jax_ppo.py"))["main"]
    main(steps=130_000, games=400, out=str(tmp_path))
    assert float(re.search(r"([\d.]+)% against blocker", capsys.readouterr().out)[1]) > 45
    assert "JAX PPO" in (tmp_path / "report-0/report.md").read_text("utf-8")
