"""`partners` from end to end. Its rules meet the reference in core/test_reference.py."""

import json
import random

import gymnasium
import minari
import numpy as np
import pyspiel
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import api_test
from sb3_contrib import MaskablePPO

import elfer_env
from elfer_env import (
    CALLS,
    END_TURN,
    SILENT,
    Agent,
    BatchEnv,
    ElferError,
    Game,
    IllegalActionError,
    Mixture,
    Positions,
    Record,
    RecurrentAgent,
    RoundEnd,
    Rules,
    action_name,
    compact,
    evaluate,
    load_agent,
    resample,
    resample_batch,
    rollout,
)
from elfer_env.agents.loading.registry import is_chat, names_code
from elfer_env.evaluation import grade, review, tournament
from elfer_env.evaluation.exact import best_response
from elfer_env.offline import write_dataset
from elfer_env.openspiel import load_game, state_of
from elfer_env.play.web import create_app
from elfer_env.render import render
from elfer_env.solo import ElferVectorEnv
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.text import TextEnv, parse_reply, prompt
from elfer_env.training import HalfRowNetwork, SelfPlay, TorchAgent, exploit, train

from helpers import (
    PARTNERS,
    TINY,
    flags,
    play,
    played,
    playing,
    rigged,
    same,
    with_other_hidden_cards,
)

SMALL = Rules(4, "partners", colours=1, numbers=(7, 15), hand_size=2)
TRAINING = TINY | {"players": 4, "variant": "partners", "steps": 1500}
positions = st.builds(played, st.just(PARTNERS), st.integers(0, 999), st.integers(1, 150))


def calling():
    return played(PARTNERS, moves=1)


def test_a_pair_wins_only_when_both_are_out():
    game = rigged(SMALL, ["R11 R10", "R12 R14", "R9 R8", "R13 R15"])
    play(game, "R11 call_3 R12 end call_1 draw silent R13 end silent R10")
    assert (game.is_over, game.current_player, game.hands[0]) == (False, 1, ())
    seen = SMALL.family.observation.split(game.observe(1)["observation"])
    assert seen["calls"].tolist() == [1, 0, 0, 0]  # seat 0 went out, and its 3 with it
    play(game, "R14 R9 R8 R7")
    assert (game.winners, game.penalties) == ((0, 2), (0, 15, 0, 15))
    assert game.rewards() == (1, -1, 1, -1)


def test_a_seat_that_is_out_is_skipped():
    game = rigged(SMALL, ["R11 R10", "R12 R14", "R9 R7", "R13 R15"], "R8")
    play(game, "R11 s R12 end s draw s R13 end s R10 R14 R9 end s")
    assert game.current_player == 3
    assert play(game.clone(), "R15").winners == (1, 3)


@pytest.mark.parametrize(
    ("moves", "action", "reason"),
    [(1, END_TURN, "must call or stay SILENT"), (2, CALLS[0], "only when"), (1, 91, "83 to 90")],
)
def test_a_refusal_says_why(moves, action, reason):
    with pytest.raises(IllegalActionError, match=reason):
        played(PARTNERS, moves=moves).apply(action)


def test_its_names():
    assert [*map(action_name, (SILENT, *CALLS))] == ["SILENT", *(f"CALL_{n + 1}" for n in range(8))]
    assert calling().substitute(5) == SILENT
    with pytest.raises(ElferError, match="from 1 to 8"):
        calling().play("call 9")
    with pytest.raises(ElferError, match="for 4 players, not 2"):
        Rules(2, "partners")


@given(positions, st.integers(0, 3), st.randoms(use_true_random=False))
def test_nothing_shows_the_hand_of_a_partner(game, seat, rng):
    twin = with_other_hidden_cards(game, seat, rng, swaps=30)
    seen, other = game.observe(seat), twin.observe(seat)
    assert same(seen, other)
    assert game.history_for(seat) == twin.history_for(seat)
    if not game.is_over:
        assert render(game, seat=seat) == render(twin, seat=seat)
        assert np.array_equal(*(render(each, "rgb_array", seat=seat) for each in (game, twin)))
        states = [state_of(each) for each in (game, twin)]
        assert len({(*each.information_state_tensor(seat),) for each in states}) == 1
        assert len({each.observation_string(seat) for each in states}) == 1
    if seen["action_mask"].any():
        assert prompt(seen) == prompt(other)


def test_those_twins_do_differ_in_the_hand_of_the_partner():
    game = played(PARTNERS, 0, 20)
    assert with_other_hidden_cards(game, 0, random.Random(0), 30).hands[2] != game.hands[2]


@given(positions, st.integers(0, 3))
def test_resampled_worlds_keep_the_calls_and_who_is_out(game, seat):
    for world in resample(game.observe(seat), 3, seed=0, seat=seat):
        assert same(world.observe(seat), game.observe(seat))
        assert world.is_over == game.is_over


@pytest.mark.parametrize("changes", [{"calls": 9}, {"calling": 1, "has_laid": 1}])
def test_an_impossible_observation_is_refused(changes):
    seen = played(PARTNERS, moves=4).observe(0)["observation"]
    for name, value in changes.items():
        seen[PARTNERS.family.observation[name]] = value
    with pytest.raises(ElferError, match=r"out of bounds|no game agrees"):
        resample(seen)


def test_rollouts_pay_the_pair_and_hear_the_first_action():
    worlds = resample_batch([calling().observe(calling().current_player)], 50, seed=0)
    rewards = [rollout(worlds, "caller", first_actions=[call] * 50) for call in (SILENT, CALLS[2])]
    assert not np.array_equal(*rewards)
    assert (rewards[0] == rewards[0][:, :1] * [1, -1, 1, -1]).all()
    with pytest.raises(ElferError, match="not ratefix or partners"):
        Positions.from_games([calling(), Game()])


@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_it_passes_the_api_test(encoding):
    api_test(env := elfer_env.env(variant="partners", encoding=encoding), 400)
    assert env.action_space("player_0").n == {"v0": 91, "compact": 18}[encoding]


@pytest.mark.parametrize("seed", range(4))
def test_in_the_compact_encoding_each_half_row_and_each_call_keeps_its_action(seed):
    rng, plain = np.random.default_rng(seed), BatchEnv(PARTNERS, 8, seed)
    batch = BatchEnv(PARTNERS, 8, seed, encoding="compact")
    step, own = plain.reset(), batch.reset()
    for _ in range(200):
        encoded = compact.encode(step.observation, step.action_mask)
        assert all(map(np.array_equal, encoded, own[:2]))
        assert (own.action_mask.sum(axis=1) == step.action_mask.sum(axis=1)).all()
        actions = (own.action_mask * rng.random(own.action_mask.shape)).argmax(axis=1)
        moves = compact.action_to_v0(step.observation, actions)
        half_rows = 1 + 2 * (moves // 20) + (moves % 20 > 10)
        assert (actions == np.select([moves >= SILENT, moves < 80], [moves - 73, half_rows])).all()
        step, own = plain.step(moves), batch.step(actions)


def calls_of(agent, games=2):
    made = set()

    class Listener(RecurrentAgent):
        wants_moves = True

        def step(self, observation, memory):
            made.update(m.action for m in observation["moves"] if m.action >= SILENT)
            return load_agent("blocker").act(observation), None

    evaluate(agent, Listener(), PARTNERS, games=games)
    return made


@pytest.mark.parametrize(
    "name",
    [
        *("random", "greedy", "blocker", "staller", "regular-hasty", "regular-bully"),
        *("pretrained-v1", "pretrained-v0", "montecarlo:2", "ismcts:4", "expert:2", "muted:caller"),
    ],
)
def test_an_agent_of_the_row_games_plays_it_silently(name):
    agent, calls = load_agent(name, 0), set()
    for game in playing(Game(PARTNERS, 3)):
        if not game.is_over:
            action = agent.act(game.observe(game.current_player))
            assert action in game.legal_actions()
            calls |= {action} if action >= SILENT else set()
    assert calls == calls_of(name) == {SILENT}


def test_clairvoyant_plays_it_silently_too():
    assert calls_of("clairvoyant:2") == {SILENT}


class OfClassic(RecurrentAgent):
    variants, wants_moves = ("classic",), True

    def step(self, observation, memory):
        assert (len(observation["observation"]), len(observation["action_mask"])) == (1052, 82)
        assert all(isinstance(m, RoundEnd) or m.action < SILENT for m in observation["moves"])
        return observation["action_mask"].argmax(), None


@pytest.mark.parametrize(
    "make",
    [
        OfClassic,
        lambda: TorchAgent(HalfRowNetwork()),
        lambda: TorchAgent(torch.nn.Linear(91, 9), encoding="compact"),
        lambda: Mixture([OfClassic(), OfClassic()]),
        lambda: Mixture([TorchAgent(HalfRowNetwork()), "blocker"]),
    ],
)
def test_an_agent_that_knows_only_classic_is_shown_only_that(make):
    assert calls_of(make(), 8) == {SILENT}
    env = gymnasium.make("elfer/ElferRaus-v0", variant="partners", partner=make(), rounds=2)
    info, is_over = env.reset(seed=0)[1], False
    while not is_over:
        *_, is_over, _, info = env.step(info["action_mask"].argmax())
    assert not info["forfeited"]


def test_a_network_for_partners_makes_calls():
    torch.manual_seed(0)
    assert calls_of(talker := TorchAgent(torch.nn.Linear(1057, 91)), 8) > {SILENT}
    assert calls_of(Mixture([TorchAgent(HalfRowNetwork()), talker]), 16) > {SILENT}


def test_a_muted_agent_is_still_known_for_what_it_is(tmp_path):
    seen = calling().observe(calling().current_player)
    assert (
        load_agent("muted:caller").action_probs(*(x[None] for x in seen.values()))[0, SILENT] == 1
    )
    assert is_chat("muted:chat:model")
    path = write_dataset(
        "caller",
        rules=PARTNERS,
        partner="muted:pretrained",
        episodes=1,
        out=tmp_path,
        reference_games=0,
    )["path"]
    assert "caller-with-muted-pretrained-v1" in path
    assert minari.MinariDataset(f"{path}/data").env_spec.kwargs["partner"] == "muted:pretrained-v1"


def test_the_illegal_moves_of_a_partner_count_for_the_pair():
    class Stubborn(Agent):
        def act(self, observation):
            return END_TURN

    result = evaluate("caller", rules=PARTNERS, partner=Stubborn(), games=4, illegal="substitute")
    assert result.illegal_rate > result.opponents_illegal_rate == 0


def test_a_learner_that_never_played_with_itself_is_measured_with_its_partner(elfer, tmp_path):
    settings = TRAINING | {"steps": 64, "partners": "caller=0,blocker=1"}
    settings |= {"colours": 1, "numbers": "7-15", "hand_size": 2}
    results = json.loads(elfer("train", *flags(settings), "--json"))["evaluations"]
    assert {each["partner"] for each in results} == {"blocker"}
    options = {"algo": "sb3", "steps": 64, "eval_games": 4, "out": tmp_path / "response"}
    assert exploit("blocker", PARTNERS, games=4, **options)["partner"] == "caller"


def test_a_response_is_trained_for_four_players_without_being_told(elfer):
    printed = elfer(
        "exploit", "caller", "--variant", "partners", "--steps", 64, "--games", 4, "--json"
    )
    assert json.loads(printed)["players"] == 4


def test_caller_wins_by_its_calls_and_by_nothing_else():
    def rate(agent, **options):
        return evaluate(agent, "blocker", variant="partners", games=12_000, **options).estimate

    assert rate("caller").low > 0.54
    assert rate("muted:caller").mean == rate("caller", partner="blocker").mean == 0.5


@pytest.mark.parametrize("name", ["muted:mine:Agent", " Muted: muted:trusted:run"])
def test_a_muted_name_may_still_name_code(name):
    assert names_code(name)
    assert not names_code("muted:caller")


def test_two_partners_that_are_one_object_share_no_memory():
    class Hoarder(RecurrentAgent):
        def initial_memory(self):
            return []

        def step(self, observation, memory):
            seen = PARTNERS.family.observation.split(observation["observation"])
            own = seen["hand"] | (seen["laid_by"] == 1)
            assert all((own >= hand).all() for hand in memory)
            memory.append(seen["hand"].copy())
            return observation["action_mask"].argmax(), memory

    one = Hoarder()
    for partner in (None, one):
        assert evaluate(one, variant="partners", partner=partner, games=8).games == 8


def test_an_evaluation_seats_the_partner_across_from_every_seat(tmp_path):
    result = evaluate(
        "caller",
        ["greedy", "random"],
        variant="partners",
        partner="blocker",
        games=4,
        record=tmp_path,
    )
    names = [Record.load(path).names for path in sorted(tmp_path.glob("*.json"))]
    assert names == [(*np.roll(["caller", "greedy", "blocker", "random"], n),) for n in range(4)]
    assert (result.against, result.to_dict()["partner"]) == ("greedy, random", "blocker")


@pytest.mark.parametrize(
    "call",
    [
        lambda: evaluate("blocker", partner="caller"),
        lambda: ElferVectorEnv(2, partner="caller"),
        lambda: TextEnv(partner="caller"),
        lambda: train(**TINY, partners={"caller": 1}),
    ],
)
def test_no_other_game_takes_a_partner(call):
    with pytest.raises(ElferError, match="a partner is for the variant partners"):
        call()


@pytest.mark.parametrize("partner", ["caller", "random"])
def test_a_single_seat_earns_what_an_evaluation_says(partner):
    env, agent = ElferVectorEnv(4000, variant="partners", partner=partner), load_agent("caller")
    (seen, info), total, playing_on = env.reset(seed=0), 0, np.ones(4000, bool)
    while playing_on.any():
        masks = info["action_mask"]
        actions, asked = masks.argmax(axis=1), masks.any(axis=1)
        actions[asked] = agent.act_batch(seen[asked], masks[asked])
        seen, rewards, done, _, info = env.step(actions)
        total, playing_on = total + rewards[playing_on].sum(), playing_on & ~done
    expected = evaluate(agent, variant="partners", partner=partner, games=4000).win_rate
    assert total / 4000 == pytest.approx(2 * expected - 1, abs=0.06)


def test_a_single_seat_hears_the_calls_and_is_told_only_of_its_opponents():
    options = {"opponents": ["greedy", "random"], "moves": True, "reveal_opponents": True}
    env = gymnasium.make("elfer/ElferRaus-v0", variant="partners", seat=1, **options).unwrapped
    info, callers = env.reset(seed=0)[1], set()
    while not env.game.is_over:
        callers |= {move.player for move in info["moves"] if move.action in CALLS}
        info = env.step(info["action_mask"].argmax())[-1]
    assert (callers, env.opponent_names) == ({3}, ["greedy", "random"])
    assert info["opponents"].tolist() == [0, 1]


@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_a_stock_sb3_model_trains_and_then_calls(encoding):
    env = ElferVecEnv(4, variant="partners", partner="caller", encoding=encoding)
    model = MaskablePPO("MlpPolicy", env, n_steps=16, seed=0).learn(64)
    assert calls_of(model, 8) > {SILENT}


def test_a_tournament_has_each_agent_with_each_partner(tmp_path, elfer):
    names = ["caller", "blocker", "random"]
    given = ["tournament", *names, "--variant", "partners", "--games", "400", "--workers", "1"]
    out = elfer(*given, "--against", "greedy", "--out", tmp_path := tmp_path / "out")
    assert "as its partner, against greedy" in out
    results = json.loads((tmp_path / "results.json").read_text())
    pairs = results["as_partners"]
    assert pairs["caller"]["random"] == pairs["random"]["caller"]
    expected = evaluate("caller", "greedy", PARTNERS, partner="blocker", games=400)
    assert pairs["caller"]["blocker"]["mean"] == pytest.approx(expected.win_rate, abs=0.06)
    assert (tmp_path / "cross-play.png").exists()
    # Two sides, so the gap in ratings is that of the Elo formula.
    rate, ratings = results["cross_play"]["blocker"]["random"]["mean"], results["ratings"]
    gap = ratings["blocker"]["mean"] - ratings["random"]["mean"]
    assert gap == pytest.approx(400 * np.log10(rate / (1 - rate)), abs=40)
    with pytest.raises(ElferError, match="begun with other agents"):
        tournament(names, tmp_path, PARTNERS, games=400, resume=True)


@pytest.mark.parametrize(
    "settings",
    [
        *({"algo": algo} for algo in ("selfplay", "sb3", "mmd", "dmc", "nfsp", "escher")),
        {"algo": "psro", "responses": 2, "payoff_games": 8},
        {"critic": "state", "network": "mlp", "rounds": 2},
    ],
    ids=str,
)
def test_each_trainer_makes_an_agent_that_calls(settings, tmp_path):
    assert calls_of(train(**TRAINING, **settings, out=tmp_path / "run"), 8) > {SILENT}


class Own(torch.nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, actions + 1)

    def forward(self, observations):
        outputs = self.layer(observations)
        return outputs[:, :-1], outputs[:, -1]


def test_a_pool_of_partners_sits_across_from_a_network_of_ones_own(tmp_path):
    class Partner(Agent):
        def act_batch(self, observations, action_masks):
            heard.update(observations[:, 1053:1056].ravel().tolist())
            return np.where(action_masks[:, -1], CALLS[-1], action_masks.argmax(axis=1))

    heard, settings = set(), {"network": Own, "encoding": "compact", "league": {"blocker": 1}}
    pool = {"mine": 0.5, "caller": 0.5}
    run = train(
        **TRAINING, **settings, partners=pool, agents={"mine": Partner()}, out=tmp_path / "a"
    )
    assert len(heard) == 9
    assert json.loads((run / "run.json").read_text())["eval_partner"] == "Partner"
    assert calls_of(f"trusted:{run}", 8) > {SILENT}


def test_both_partners_are_paid_the_result_of_their_pair(tmp_path):
    class Noting(SelfPlay):
        def final_rewards(self, rows):
            paid.extend(rewards := super().final_rewards(rows))
            return rewards

    paid = []
    train(
        **TRAINING | {"steps": 4000}, trainer=Noting, partners="snapshots=0.5", out=tmp_path / "a"
    )
    assert {(*each,) for each in paid} == {(1, -1, 1, -1), (-1, 1, -1, 1)}


@pytest.mark.parametrize("partner", [None, "random"])
def test_a_data_set_replays_in_its_env(partner, tmp_path):
    options = {"partner": partner, "episodes": 4, "reference_games": 8, "out": tmp_path}
    written = write_dataset("caller", "random", PARTNERS, **options)
    env = (data := minari.MinariDataset(f"{written['path']}/data")).recover_environment()
    for episode, noted in zip(data, data.storage.get_episode_metadata(range(4)), strict=True):
        seen = [env.reset(seed=int(noted["seed"]), options=noted["options"])[0]]
        seen += [env.step(action)[0] for action in episode.actions]
        assert np.array_equal(seen, episode.observations)


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("I need R12, so\nMove: CALL_2", CALLS[1]),
        ("**Move: call 8**", CALLS[7]),
        ("Move: 3", CALLS[2]),
        ("I will stay silent.", SILENT),
        ("Move: SILENT", SILENT),
        ("My partner made CALL_2, so I answer.\nCall: 5", CALLS[4]),
        ("Move: R12", None),
        ("Move: CALL_9", None),
    ],
)
def test_a_model_names_its_call(reply, action):
    assert parse_reply(reply, calling().observe(calling().current_player)) == action


def test_a_model_is_told_its_partner_and_the_calls():
    game = play(calling(), "call_5")
    text = prompt(game.observe(game.current_player))[0]["content"]
    assert "Players 1 and 3 are partners" in text
    assert "player 3 SILENT, player 4 CALL_5." in text


def test_openspiel_remembers_the_order_of_calls():
    pyspiel.random_sim_test(load_game(SMALL), 20, False, False)
    ends = []
    for first in ("call_1", "call_2"):
        game = rigged(SMALL, ["R11 R8", "R12 R14", "R9 R7", "R13 R15"], "R10")
        state = state_of(play(game, f"R11 {first} R12 end s draw s R13 end s end call_3"))
        ends.append(((*state.information_state_tensor(1),), (*state.observation_tensor(1),)))
        world = state.resample_from_infostate(1, random.Random(0).random)
        assert world.information_state_string(1) == state.information_state_string(1)
    assert [one == other for one, other in zip(*ends, strict=True)] == [False, True]


def test_the_terminal_takes_a_call_and_resumes_with_the_partner(tmp_path, monkeypatch, elfer):
    def type_in(question):
        return "4" if "call" in question else "quit"

    game = Game(PARTNERS, 0)
    path, seat = tmp_path / "game.json", game.current_player
    names = np.roll(["you", "blocker", "greedy", "random"], seat).tolist()
    Record(played(PARTNERS, moves=1), (*names,)).save(path)
    monkeypatch.setattr("builtins.input", type_in)
    assert "pair A, 14 cards, call 4" in elfer("play", "--resume", path)
    saved = Record.load(path)
    assert (saved.game.actions[1], [*saved.names]) == (CALLS[3], names)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: best_response("blocker", PARTNERS), "two players"),
        (lambda: evaluate("equilibrium", variant="partners"), "two players"),
        (lambda: grade("caller"), "graded positions are all of classic"),
        (lambda: review(played(PARTNERS)), "what a pair means by its calls"),
        (lambda: TextEnv(variant="partners", graded=True), "what a pair means by its calls"),
        (lambda: create_app(rules=PARTNERS), "browser cannot show"),
        (lambda: evaluate(Mixture([OfClassic(), "caller"]), variant="partners"), "knows no calls"),
        (lambda: train(**TRAINING, init="pretrained"), "a network for the row games, not for"),
        (lambda: train(**TRAINING, algo="lookahead"), "reader network cannot play partners"),
    ],
)
def test_what_cannot_apply_says_why(call, reason):
    with pytest.raises(ElferError, match=reason):
        call()
