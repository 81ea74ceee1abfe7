"""The gradient of `SelfPlay.loss` for a half-row network and its critic, a decision at a time."""

import math
from typing import NamedTuple

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS, END_TURN
from elfer_env.core.common.layout import columns
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.networks.compiled.dense import (
    Dense,
    add_gradient,
    add_into,
    clear,
    linear,
    outputs_of,
    relu,
    through_relu,
)
from elfer_env.networks.compiled.half_rows import LAYER, WORK, forward
from elfer_env.networks.half_rows import MOST_ROWS, POOL_SCALE

#: The critic's three layers follow the network's.
CRITIC = LAYER.size
METRICS = ("policy_loss", "value_loss", "entropy", "kl")
_METRIC = columns(**dict.fromkeys(METRICS, 1))
#: More lines to work in: the logits, the critic's layers, and the loss's slope at each layer.
MORE = columns(
    logits=1, critic=4, outputs=1, spare=1, summary=1, advice=1, layer=1, embedded=MOST_ROWS
)  # fmt: skip


class Nets(NamedTuple):
    forward: Dense
    #: Each layer transposed, without biases.
    backward: Dense
    history: bool
    has_critic: bool


class Bench(NamedTuple):
    """One thread's own."""

    gradient: Dense
    metrics: Array
    work: Floats
    cards: Ints
    more: Floats


class Decisions(NamedTuple):
    observation: Bytes
    mask: Bytes
    state: Floats
    action: Ints
    log_prob: Floats
    advantage: Floats
    target: Floats


@jit
def correction(net: Dense, state: Floats, more: Floats) -> float:
    """What the critic adds to the network's value."""
    clear(more[MORE.critic], len(state))
    add_into(more[MORE.critic], state, len(state), 1.0)
    for layer in range(3):
        linear(net, CRITIC + layer, more[MORE.critic + layer], more[MORE.critic + layer + 1])
        relu(more[MORE.critic + layer + 1], outputs_of(net, CRITIC + layer) if layer < 2 else 0)
    return float(more[MORE.critic + 3, 0])


@inlined
def _back(
    nets: Nets, bench: Bench, layer: int, inputs: Floats, slopes: Floats, out: Floats
) -> None:
    """From the slopes at a layer's outputs: its gradient, and the slopes at its inputs."""
    add_gradient(bench.gradient, layer, inputs, slopes)
    linear(nets.backward, layer, slopes, out)


@jit
def _through_critic(nets: Nets, bench: Bench, slope: float) -> None:
    more = bench.more
    slopes, before = more[MORE.layer], more[MORE.spare]
    slopes[0] = slope
    for layer in range(2, 0, -1):
        _back(nets, bench, CRITIC + layer, more[MORE.critic + layer], slopes, before)
        through_relu(before, more[MORE.critic + layer], outputs_of(nets.backward, CRITIC + layer))
        slopes, before = before, slopes
    add_gradient(bench.gradient, CRITIC, more[MORE.critic], slopes)


@jit
def _through_network(nets: Nets, bench: Bench, count: int, value_slope: float) -> None:
    """`think` backwards. The line of the logits holds their slopes."""
    work, more, width = bench.work, bench.more, outputs_of(nets.forward, LAYER.embed)
    outputs, summary, advice = more[MORE.outputs], more[MORE.summary], more[MORE.advice]
    slopes, spare = more[MORE.layer], more[MORE.spare]
    outputs[0], outputs[1] = more[MORE.logits, END_TURN], value_slope
    _back(nets, bench, LAYER.end_and_value, work[WORK.summary], outputs, summary)
    clear(advice, width)
    for row in range(count):
        clear(more[MORE.embedded + row], width)
        if bench.cards[row] != NO_ACTION:
            outputs[0] = more[MORE.logits, bench.cards[row]]
            _back(nets, bench, LAYER.score, work[WORK.weighed + row], outputs, slopes)
            through_relu(slopes, work[WORK.weighed + row], width)
            add_into(advice, slopes, width, 1.0)
            _back(
                nets,
                bench,
                LAYER.weigh,
                work[WORK.embedded + row],
                slopes,
                more[MORE.embedded + row],
            )
    _back(nets, bench, LAYER.advise, work[WORK.summary], advice, spare)
    add_into(summary, spare, 2 * width, 1.0)
    clear(slopes, 2 * width)
    for layer in range(1, -1, -1):  # think, then gather: both are added into the summary
        add_into(slopes, summary, 2 * width, 1.0)
        through_relu(slopes, work[WORK.gathered + layer], 2 * width)
        _back(nets, bench, LAYER.gather + layer, work[WORK.pooled + layer], slopes, spare)
        slopes, spare = spare, slopes
    for row in range(count):
        embedded = more[MORE.embedded + row]
        add_into(embedded, slopes, width, POOL_SCALE)
        through_relu(embedded, work[WORK.embedded + row], width)
        add_gradient(bench.gradient, LAYER.embed, work[WORK.rows + row], embedded)


@jit
def _policy_slopes(batch: Decisions, at: int, bench: Bench, clip: float, bonus: float) -> None:
    """Write over the logits: the slopes of PPO's clipped loss, less the entropy bonus."""
    logits, mask, chosen = bench.more[MORE.logits], batch.mask[at], batch.action[at]
    probs, top, total, mean = bench.more[MORE.spare], -math.inf, 0.0, 0.0
    for action in range(ACTIONS):
        if mask[action] and logits[action] > top:
            top = logits[action]
    for action in range(ACTIONS):
        probs[action] = 0
        if mask[action]:
            probs[action] = math.exp(logits[action] - top)
            total, mean = total + probs[action], mean + probs[action] * logits[action]
    normaliser, mean = top + math.log(total), mean / total
    log_ratio, advantage = logits[chosen] - normaliser - batch.log_prob[at], batch.advantage[at]
    ratio = math.exp(log_ratio)
    gain, clipped = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
    slope = -gain if gain <= clipped else 0.0
    for action in range(ACTIONS):
        logits[action] = probs[action] * ((bonus * (logits[action] - mean) - slope) / total)
    logits[chosen] += slope
    bench.metrics[_METRIC.policy_loss] -= min(gain, clipped)
    bench.metrics[_METRIC.entropy] += normaliser - mean
    bench.metrics[_METRIC.kl] += ratio - 1 - log_ratio


@jit
def add_gradients(
    nets: Nets,
    bench: Bench,
    batch: Decisions,
    picks: Ints,
    clip: float,
    bonus: float,
    value_weight: float,
) -> None:
    """Add to the bench's gradient and metrics, for each of these decisions."""
    work, logits = bench.work, bench.more[MORE.logits]
    for at in picks:
        count = forward(
            nets.forward, nets.history, batch.observation[at], work, bench.cards, logits
        )
        _policy_slopes(batch, at, bench, clip, bonus)
        error = np.float64(work[WORK.outputs, 1] - batch.target[at])
        bench.metrics[_METRIC.value_loss] += error**2
        _through_network(nets, bench, count, 2 * value_weight * error)
        if nets.has_critic:
            error += correction(nets.forward, batch.state[at], bench.more)
            bench.metrics[_METRIC.value_loss] += error**2
            _through_critic(nets, bench, 2 * value_weight * error)
