"""An agent as an ONNX file, for programs that do not have this package."""

import contextlib
import copy
import io
import json
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from elfer_env.agents.adapters.onnx_agent import INPUTS, ONNX_VERSION, OUTPUTS, OnnxAgent
from elfer_env.agents.adapters.torch_agent import TorchAgent
from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.errors import FAILURES
from elfer_env.agents.loading.registry import AgentLike, load_agent
from elfer_env.agents.network import PolicyAgent, StoredAgent
from elfer_env.agents.positions import some_positions
from elfer_env.core.rules import Rules
from elfer_env.core.variants import VARIANTS
from elfer_env.errors import ElferError, require, warn
from elfer_env.files import PathLike, expanded, stamp, write_atomically
from elfer_env.global_rng import global_generators
from elfer_env.networks.torch_modules import Network
from elfer_env.networks.torch_policy import set_arrays
from elfer_env.outputs import reserved

_POSITIONS = 500
#: Logits that are closer than this may be ordered differently by another library's rounding.
_NEAR_TIE = 1e-3
#: The newest opset of Unity's older runtimes, the oldest of torch's exporter, and the IR of both.
_OPSET, _TORCH_OPSET, _IR_VERSION = 15, 18, 8
#: Attributes that `_OPSET` may lack, with the values that change nothing.
_NEWER_DEFAULTS = {"noop_with_empty_axes": 0, "reduction": b"none"}


class _Exported(nn.Module):
    """It works on floats wherever it can, since runtimes do little with int8."""

    def __init__(self, network: nn.Module, example: Tensor) -> None:
        super().__init__()
        self.network, self._type = network.eval(), torch.int8
        with contextlib.suppress(*FAILURES):
            network(example.float())
            self._type = torch.float32

    def forward(self, observation: Tensor, action_mask: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(observation.to(self._type))
        logits = outputs if isinstance(outputs, Tensor) else outputs[0]
        logits = logits.masked_fill(action_mask.float() == 0, -torch.inf)
        return logits.argmax(dim=1), logits


def _network(agent: Any, rules: Rules) -> nn.Module:
    if isinstance(agent, RecurrentAgent):
        raise ElferError("it has a memory, and the file has no input for one")
    if not isinstance(agent, TorchAgent | StoredAgent):
        raise ElferError("it is no torch network. pretrained-portable-v1 can be exported")
    for name in ("act", "act_batch", "forward", "checked"):
        owner = next(each for each in type(agent).__mro__ if name in vars(each))
        if name in vars(agent) or not owner.__module__.startswith("elfer_env."):
            raise ElferError(
                f"it has its own {name}, which the file would lack. Put that into the forward of "
                "a torch module, and export TorchAgent(module)"
            )
    if isinstance(agent, TorchAgent) and not agent._has_written_features():
        return copy.deepcopy(agent.network).to("cpu", torch.float32)
    if isinstance(agent, TorchAgent) or agent.weights_for(rules).architecture.has_written_features:
        raise ElferError(
            "its inputs are worked out outside torch. Export pretrained-portable-v1, or train "
            "the network portable, mlp, or one of your own on the encoding v0"
        )
    weights = agent.weights_for(rules)
    with global_generators():
        set_arrays(network := Network(weights.architecture), weights.tensors)
    return network


def _converted(network: nn.Module, rules: Rules) -> Any:
    """The exporter prints, logs and warns about its own workings, which is kept from the user."""
    example, batch = tuple(map(torch.from_numpy, some_positions(rules, 3))), {0: "batch"}
    was_disabled, did_validate = logging.root.manager.disable, Distribution._validate_args
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        logging.disable()
        Distribution.set_default_validate_args(False)  # SB3's policies would branch on their data
        try:
            program = torch.onnx.export(
                _Exported(network, example[0]).eval(),
                example,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_shapes=(batch, batch),
                dynamo=True,
                opset_version=_TORCH_OPSET,
                verbose=False,
            )
        except FAILURES as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ElferError(f"torch's exporter fails on it: {cause}") from error
        finally:
            logging.disable(was_disabled)
            Distribution.set_default_validate_args(did_validate)
    assert program is not None
    return program.model


def _in_older_opset(model: Any) -> Any:
    """The model in `_OPSET`, or as it is if one of its operators has no older form."""
    from onnx import checker, inliner, version_converter

    older = inliner.inline_selected_functions(
        model, [("", "LayerNormalization")], inline_schema_functions=True
    )
    try:
        # ONNX cannot convert from 16, which only adds types and options. The checker finds those.
        older = version_converter.convert_version(older, _OPSET + 1)
        next(each for each in older.opset_import if not each.domain).version = _OPSET
        for node in older.graph.node:
            for each in [*node.attribute]:
                if _NEWER_DEFAULTS.get(each.name) == (each.s or each.i):
                    node.attribute.remove(each)
        checker.check_model(older)
    except (RuntimeError, version_converter.ConvertError, checker.ValidationError) as error:
        cause = str(error).strip().partition("\n")[0].rpartition(": ")[2]
        warn(f"the file has opset {_TORCH_OPSET}, since ONNX cannot make it {_OPSET}: {cause}")
        return model
    return older


def _described(model: Any, agent: PolicyAgent, games: Sequence[Rules]) -> bytes:
    import onnx_ir
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    ClearMetadataAndDocStringPass()(model)  # torch notes the user's paths and lines of code there
    family = games[0].family
    layout, actions = family.observation, family.actions(games[0].players)
    noted = {
        "env_version": family.env_version,
        "variants": [*dict.fromkeys(rules.variant for rules in games)],
        "temperature": agent.temperature,
        "q_values": agent.gives_q_values,
    }
    model.metadata_props.update(
        elfer=json.dumps(stamp("onnx", ONNX_VERSION) | noted),
        observation=json.dumps([{"start": layout.offset(f.name), **f._asdict()} for f in layout]),
        action_mask="1 for each legal action, and 0 for the others.",
        action=json.dumps({action: family.action_name(action) for action in actions}),
        logits="One for each action, and minus infinity for an illegal one. action is the highest.",
    )
    written = _in_older_opset(onnx_ir.to_proto(model))
    written.ir_version = _IR_VERSION
    return bytes(written.SerializeToString())


def _check(file: OnnxAgent, agent: PolicyAgent, rules: Rules) -> None:
    seen, masks = some_positions(rules, _POSITIONS)
    expected, logits = PolicyAgent.action_probs(agent, seen, masks), file._logits(seen, masks)
    assert expected is not None
    differs = (abs(file.action_probs(seen, masks) - expected) > _NEAR_TIE).any(axis=1)
    if not agent.temperature:
        differs &= logits.max(axis=1) - logits[expected == 1] > _NEAR_TIE
    alone = file._logits(seen[-1:], masks[-1:])
    if differs.any() or not np.allclose(alone, logits[-1:], _NEAR_TIE, _NEAR_TIE):
        raise ElferError(f"the file would not choose as the agent does in {rules}")


def _playable(agent: Agent) -> list[Rules]:
    """The variants that it can play, with their usual decks."""
    playable = []
    for name, variant in VARIANTS.items():
        for rules in (Rules(players, name) for players in variant.hand_sizes):
            with contextlib.suppress(ElferError):
                agent.check_rules(rules)
                playable.append(rules)
    return playable


def export_onnx(agent: AgentLike, out: PathLike) -> int:
    """Write an agent's network as an ONNX file, once onnxruntime has shown that it plays alike.

    Args:
        agent: `pretrained-portable-v1`, or any torch network on `v0` that has no memory.
        out: A new file, whose name ends in `.onnx`.

    Returns:
        The number of positions in which the two were compared.

    Raises:
        ElferError: With the reason, if the agent cannot be exported. No file is then written.
    """
    require("onnxruntime", "onnxscript")
    if expanded(out).suffix.lower() != ".onnx":
        raise ElferError(f"{out} must end in .onnx, so that it can be loaded as an agent")
    loaded: Any = load_agent(agent, 0)
    playable = _playable(copy.copy(loaded))  # `pretrained` takes its name from the game
    if not playable:
        loaded.check_rules(Rules())
    games = [
        r for r in playable if (r.family, r.actions) == (playable[0].family, playable[0].actions)
    ]
    with reserved(out, "choose a new name") as target:
        try:
            data = _described(_converted(_network(loaded, games[0]), games[0]), loaded, games)
            for rules in games:
                _check(OnnxAgent(data, "the file"), loaded, rules)
        except ElferError as error:
            raise ElferError(f"{loaded.name} cannot be exported: {error}") from error
        write_atomically(target, data)
    return _POSITIONS * len(games)
