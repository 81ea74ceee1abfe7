"""After Ctrl-C at any line of a step, an env goes on truly or asks for a reset."""

import itertools
import pickle
import sys

import numpy as np
import pytest

import elfer_env
from elfer_env import Agent, BatchEnv, ElferError, Game, IllegalActionError, Rules, parse_card
from elfer_env.evaluation import AgentError
from elfer_env.solo import ElferGymEnv, ElferVectorEnv

from helpers import same

MINI = Rules(variant="mini")
RATEFIX = Rules(2, "ratefix")


def traced(call, action, interrupt_at=None):
    """Returns how many lines the call has run, unless Ctrl-C is pressed before that one."""
    count, before = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if not frame.f_globals["__name__"].startswith(("elfer_env.", "pettingzoo.")):
            return None
        # A generator that is being closed would swallow it.
        is_line = event == "line" and frame.f_code.co_name != "<genexpr>"
        if is_line and next(count) == interrupt_at:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call(action)
    finally:
        sys.settrace(before)
    return next(count)


def is_true(game):
    replay = Game.from_deal(game.rules, *game.deal)
    for action in game.actions:
        replay.apply(action)
    return repr(replay) == repr(game) and np.array_equal(replay.state(), game.state())


@pytest.mark.parametrize("rules", [MINI, RATEFIX, Rules(variant="partners")], ids=str)
def test_a_game_makes_the_whole_move_or_none(rules):
    game = Game(rules, 0)
    while not game.is_over:
        action = game.legal_actions()[-1]
        game.clone().apply(action)
        for line in range(traced(game.clone().apply, action)):
            twin = game.clone()
            with pytest.raises(KeyboardInterrupt):
                traced(twin.apply, action, line)
            assert is_true(twin)
        game.apply(action)


class Player:
    """Plays an env by the masks that it returned."""

    def __init__(self, env):
        self.env = env

    def reset(self):
        env = self.env
        if hasattr(env, "step_async"):
            env.seed(3)
            self.shown = env.reset()
        else:
            self.shown = env.reset(seed=3)

    def actions(self):
        env = self.env
        if isinstance(env, elfer_env.env):
            seen, _, is_over, _, _ = env.last()
            return None if is_over else seen["action_mask"].argmax()
        if isinstance(env, elfer_env.parallel_env):
            return {agent: seen["action_mask"].argmax() for agent, seen in self.shown[0].items()}
        masks = self.shown.action_mask if isinstance(env, BatchEnv) else env.action_masks()
        return masks.argmax(axis=-1)

    def step(self, actions):
        """Returns what is shown, without the infos, which may hold times."""
        self.shown = self.env.step(actions)
        if self.shown is None:
            return pickle.dumps(self.env.last()[:3])
        return pickle.dumps(self.shown[:3])

    def play(self, steps):
        return [self.step(self.actions()) for _ in range(steps)]


def sb3_env():
    pytest.importorskip("stable_baselines3")
    from elfer_env.solo.sb3 import ElferVecEnv

    return ElferVecEnv(2, rules=MINI)


ENVS = {
    "aec": (lambda: elfer_env.env(MINI), 5),
    "aec match": (lambda: elfer_env.env(MINI, rounds=2, skip_forced=True, encoding="compact"), 2),
    "parallel": (lambda: elfer_env.parallel_env(RATEFIX), 2),
    "parallel in turns": (lambda: elfer_env.parallel_env(MINI, illegal="substitute"), 3),
    "parallel match": (
        lambda: elfer_env.parallel_env(MINI, rounds=2, encoding="compact"),
        2,
    ),
    "compiled opponent": (lambda: ElferGymEnv(MINI, rounds=2), 4),
    "asked opponent": (lambda: ElferGymEnv(MINI, opponents="greedy", rounds=2, moves=True), 4),
    "batch": (lambda: BatchEnv(MINI, 2, encoding="compact"), 6),
    "batch of matches": (lambda: BatchEnv(MINI, 2, rounds=2, skip_forced=True), 3),
    "vector": (lambda: ElferVectorEnv(2, rules=MINI), 4),
    "sb3": (sb3_env, 4),
}


@pytest.mark.parametrize(("make", "steps"), ENVS.values(), ids=list(ENVS))
def test_an_env_goes_on_truly_or_asks_for_a_reset(make, steps):
    player = Player(env := make())
    player.reset()
    wanted, refusals = player.play(steps), set()
    for done in range(steps):
        player.reset()
        player.play(done)
        for line in range(traced(env.step, player.actions()) - 1):  # the last only returns
            player.reset()
            assert player.play(done) == wanted[:done]
            with pytest.raises(KeyboardInterrupt):
                traced(env.step, actions := player.actions(), line)
            assert not hasattr(env, "game") or is_true(env.game)
            try:
                shown = [player.step(actions), *player.play(steps - done - 1)]
            except ElferError as error:
                refusals.add(str(error))
            else:
                assert shown == wanted[done:]
    assert refusals == {"the last step or reset was cut short, by Ctrl-C or an error: call reset()"}


@pytest.mark.parametrize(("make", "steps"), ENVS.values(), ids=list(ENVS))
def test_so_it_does_after_ctrl_c_in_reset(make, steps):
    player = Player(make())
    player.reset()
    wanted = player.play(steps)
    for line in range(traced(Player.reset, player) - 1):
        player.reset()
        assert player.play(1) == wanted[:1]
        actions = player.actions()
        with pytest.raises(KeyboardInterrupt):
            traced(Player.reset, player, line)
        try:
            assert player.step(actions) == wanted[1]
        except ElferError as error:
            assert "cut short" in str(error)


def test_ctrl_c_in_observe_shows_no_seat_anothers_hand():
    env = elfer_env.env(MINI)
    env.reset(seed=0)
    seat = env.game.current_player
    for line in range(traced(env.observe, f"player_{1 - seat}")):
        env.last()
        with pytest.raises(KeyboardInterrupt):
            traced(env.observe, f"player_{1 - seat}", line)
        assert same(env.last()[0], env.game.observe(seat))


def test_an_opponents_error_never_hands_its_move_to_the_learner():
    class Failing(Agent):
        def act(self, observation):
            raise RuntimeError("out of memory")

    env = ElferGymEnv(MINI, opponents=Failing(), seat=0)
    env.reset(options={"hands": ["R11 R9 R8", "R10 R12 R14"], "pile": "R7 R13"})
    with pytest.raises(AgentError):
        env.step(parse_card("R11"))
    with pytest.raises(ElferError, match="call reset"):
        env.step(parse_card("R10"))


@pytest.mark.parametrize("kind", [ElferGymEnv, elfer_env.env])
def test_an_illegal_action_needs_no_reset(kind):
    player = Player(kind(MINI, illegal="raise"))
    player.reset()
    with pytest.raises(IllegalActionError):
        player.env.step(0)
    player.play(1)
