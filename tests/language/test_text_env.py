import contextlib
import json
import pickle
from functools import partial

import numpy as np
import pytest
from datasets import load_dataset
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import ElferError, IllegalActionError, Rules, action_name
from elfer_env.evaluation import grade
from elfer_env.evaluation.exact import endgame_values
from elfer_env.solo import ElferGymEnv
from elfer_env.text import TextAgent, TextEnv, graded_reward, position_prompts

from helpers import SETUPS, STORED


@settings(max_examples=15)
@given(st.sampled_from(SETUPS), st.integers(0, 99), st.integers(1, 2))
def test_it_asks_what_a_text_agent_is_asked_and_pays_what_the_gym_env_pays(rules, seed, rounds):
    env = TextEnv(rules, rounds=rounds)
    plain = ElferGymEnv(rules, rounds=rounds, skip_forced=True, moves=True)
    (text, info), (seen, told) = env.reset(seed=seed), plain.reset(seed=seed)
    is_over, paid = False, []

    def reply(messages):
        nonlocal text, info, is_over
        assert (messages, messages[-1]["content"]) == (info["messages"], text)
        assert env.observation_space.contains(text)
        answer = "Hm." if len(paid) % 3 == 0 else f"Move: {info['legal_moves'][-1]}"
        text, reward, is_over, is_cut, info = env.step(answer)
        assert (info["legal"], is_cut) == (answer != "Hm.", False)
        paid.append(reward)
        return answer

    while not is_over:
        seen, reward, *_, told = plain.step(TextAgent(reply).act(told | {"observation": seen}))
    assert (paid[-1], any(paid[:-1]), plain.game.actions) == (reward, False, env.game.actions)
    with pytest.raises(ElferError, match="reset"):
        env.step("Move: R10")


def test_after_the_retries_the_move_is_illegal():
    envs = {
        each: TextEnv(players=2, retries=1, illegal=each)
        for each in ("forfeit", "substitute", "raise")
    }
    for env in envs.values():
        env.reset(seed=0)
        before = env.game.actions
        assert env.step("Move: B1")[0].startswith("B1 is not a legal move.")
        assert env.game.actions == before
    assert envs["forfeit"].step("")[:3] == ("You named no legal move, and lose.", -1, True)
    assert envs["substitute"].step("")[-1]["substituted"]
    with pytest.raises(IllegalActionError):
        envs["raise"].step("")
    assert envs["raise"].step(f"Move: {action_name(env.game.legal_actions()[0])}")[-1]["legal"]
    with pytest.raises(ElferError, match="must be text"):
        env.step(3)
    with pytest.raises(ElferError, match="reset"):
        TextEnv().step("Move: R10")


def test_it_passes_gymnasiums_check_and_can_be_pickled():
    check_env(env := TextEnv(players=2), skip_render_check=True)
    reply = f"Move: {env.reset(seed=1)[1]['legal_moves'][0]}"
    assert pickle.loads(pickle.dumps(env)).step(reply)[0] == env.step(reply)[0]


def test_the_graded_loss_is_the_solvers_in_an_endgame():
    rules, losses = Rules(2, colours=1, numbers=(6, 17), hand_size=6), []
    env = TextEnv(rules, graded=True, worlds=2, retries=0)
    for seed in range(20):
        move = env.reset(seed=seed)[1]["legal_moves"][0]
        if not (values := endgame_values(env.game)):  # it was decided before
            continue
        played = min(values.values()) if seed % 2 else values[env.game.legal_actions()[0]]
        losses.append(env.step("" if seed % 2 else f"Move: {move}")[-1]["loss"])
        assert losses[-1] == (max(values.values()) - played) / 2
    assert {*losses} == {0, 1}


def test_written_positions_have_the_prompts_that_grade_asks(elfer):
    assert elfer.json("positions", "--held-out", "--count", 9)["positions"] == 9
    assert "exists" in elfer.fails("positions", "--count", 1)
    data = load_dataset("json", data_files="positions.jsonl", split="train", cache_dir="cache")
    asked = []
    grade(TextAgent(lambda messages: asked.append(messages) or "", retries=0), 9)
    assert sorted(map(str, asked)) == sorted(map(str, data["prompt"]))
    stored = json.loads((STORED / "position-1.jsonl").read_text())
    assert stored.items() <= next(position_prompts(held_out=True)).items()


def test_the_reward_is_the_distance_to_the_best_value_and_lowest_without_a_move():
    columns = {"legal_moves": [["R10", "END_TURN"]] * 4, "values": [[0.5, 0.25]] * 4, "id": None}
    texts = ["Move: r10", [{"role": "assistant", "content": "I pass"}], "Move: G3", "?"]
    assert graded_reward(texts, **columns) == pytest.approx([0, -0.25, -0.35, -0.35])
    with pytest.raises(ElferError, match="a list of completions"):
        graded_reward(texts[:1], **columns)
    with pytest.raises(ElferError, match="as many values"):
        graded_reward(texts[:1], ["R10"], [0.5])


@pytest.mark.parametrize("options", [{}, {"copy": False}])
def test_gymnasiums_async_vector_env_gives_the_real_prompts(options):
    make = partial(TextEnv, variant="mini")
    with contextlib.closing(AsyncVectorEnv([make] * 2, **options)) as envs:
        steps = envs.reset(seed=0), (plain := SyncVectorEnv([make] * 2)).reset(seed=0)
        for _ in range(6):
            assert (*steps[0][0],) == steps[1][0]
            replies = [f"Move: {[*each, 'none'][0]}" for each in steps[1][-1]["legal_moves"]]
            steps = envs.step(replies), plain.step(replies)


def test_a_round_without_a_choice_is_an_episode_too():
    env, rewards = TextEnv(players=2, hand_size=1, graded=True), set()
    for seed in range(6):
        assert env.reset(seed=seed)[1]["legal_moves"] == ["END_TURN"]
        _, reward, is_over, _, info = env.step("Move: END_TURN")
        assert (reward, is_over, info["loss"]) == (env.game.rewards()[info["seat"]], True, 0)
        rewards.add(reward)
    assert rewards == {-1, 1}


@pytest.mark.parametrize(
    ("variant", "penalty"),
    [("junior", "the sum of the numbers left"), ("ratefix", "the number of cards that the others")],
)
def test_a_matchs_prompt_tells_how_it_is_won_and_how_it_stands(variant, penalty):
    new, old = (TextEnv(players=3, variant=variant, rounds=3, prompt_version=v) for v in (2, 1))
    (text, info), (before, _), is_over = new.reset(seed=0), old.reset(seed=0), False
    while not is_over:
        rules, match, *rest = text.split("\n\n")
        totals = np.roll(info["totals"], -info["seat"])
        assert match.startswith(f"This is round {info['round'] + 1} of a match of 3 rounds.")
        assert match.endswith("player 1 has {}, player 2 has {}, player 3 has {}.".format(*totals))
        assert (penalty in match, "lowest total penalty wins" in match) == (True, True)
        assert "\n\n".join([rules.replace("wins the round", "wins"), *rest]) == before
        reply = f"Move: {info['legal_moves'][0]}"
        (text, _, is_over, _, info), before = new.step(reply), old.step(reply)[0]
