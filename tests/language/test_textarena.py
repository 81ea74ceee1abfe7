import random
import re

import pytest
import textarena

import elfer_env.text.textarena  # noqa: F401
from elfer_env import ElferError, Game, Rules


def first_legal(observation):
    move = re.search(r"Legal moves: (\w+)", observation)[1]
    return f"My secret plan. Move: {move}"


@pytest.mark.parametrize(
    ("players", "options"),
    [(2, {}), (5, {"variant": "junior"}), (3, {"variant": "ratefix"}), (2, {"variant": "mini"})],
)
def test_the_loop_plays_the_same_round_as_the_engine(players, options):
    env, before = textarena.make("ElferRaus-v0", **options), random.getstate()
    env.reset(num_players=players, seed=3)
    game = Game.from_deal(Rules(players, **options), *env.game.deal)
    done = False
    while not done:
        if env.game.actions:  # or else nobody will have a choice
            game.play_forced()
        player, observation = env.get_observation()
        assert (player, "secret" in observation) == (game.current_player, False)
        assert env.get_observation() == (player, observation)
        done, _ = env.step(first_legal(observation))
        game.apply(game.legal_actions()[0])
    game.play_forced()
    rewards, info = env.close()
    assert (game.is_over, rewards) == (True, dict(enumerate(game.rewards())))
    assert not any(each["invalid_move"] for each in info.values())
    assert random.getstate() == before
    with pytest.raises(ElferError, match="is over"):
        env.step("Move: DRAW")


def test_a_player_is_asked_again_and_then_forfeits():
    env = textarena.make("ElferRaus-v0", retries=1)
    env.reset(num_players=3, seed=0)
    player, first = env.get_observation()
    assert not env.step("No idea")[0]
    again, observation = env.get_observation()
    # Without TextArena's own words, which would call the reader by another number than the prompt.
    assert (again, observation) == (player, f"Your reply names no move.\n\n{first}")
    assert env.step("Move: DRAW")[0]
    rewards, info = env.close()
    assert (rewards[player], info[player]["invalid_move"]) == (-0.5, True)


def test_its_own_wrappers_work_on_the_raw_game():
    env = textarena.make("ElferRaus-v0-raw")
    env = textarena.wrappers.ActionFormattingWrapper(textarena.wrappers.LLMObservationWrapper(env))
    env.reset(num_players=2, seed=0)
    played = len(env.game.actions)
    env.step(re.search(r"Legal moves: (\w+)", env.get_observation()[1])[1])
    assert len(env.game.actions) > played
