"""An ONNX file, from any framework, as an agent."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.base import as_batch, one_hot
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.network import PolicyAgent, checked_logits
from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.common.families import FAMILIES
from elfer_env.core.game import Game
from elfer_env.core.illegal import as_actions
from elfer_env.core.rules import Rules
from elfer_env.core.variants import variants_of
from elfer_env.errors import ElferError, listed, quoted, require
from elfer_env.files import MAX_STORED_BYTES, about, check_stamp, parse_json, read_bytes
from elfer_env.networks.base import UNREACHABLE

ONNX_VERSION = 1
INPUTS, OUTPUTS = ("observation", "action_mask"), ("action", "logits")
#: The operators that draw from onnxruntime's own generator, which no agent's seed reaches.
_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial", "Sampling"),
}


def _parts(message: Any, kind: type) -> Iterator[Any]:
    """All parts of that kind in a model, in its subgraphs and functions too."""
    if isinstance(message, kind):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(each, kind)


def read_model(path: Path) -> bytes:
    """With any weights that it keeps in a file beside it, as torch's exporter does by default."""
    require("onnx")
    import onnx
    from onnx import external_data_helper as external

    with about(path), naming_failures_of("reading it as an ONNX model"):
        model = onnx.load_from_string(read_bytes(path, MAX_STORED_BYTES))
        tensors = [*filter(external.uses_external_data, _parts(model, onnx.TensorProto))]
        size = model.ByteSize()
        for info in map(external.ExternalDataInfo, tensors):
            size += info.length or (path.parent / info.location).stat().st_size - (info.offset or 0)
            if size > MAX_STORED_BYTES:
                raise ElferError(
                    "with its external data, is larger than the limit of "
                    f"{MAX_STORED_BYTES // 1_000_000} MB"
                )
        for tensor in tensors:
            external.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
        return bytes(model.SerializeToString())


def _refuse_chance(data: bytes) -> None:
    import onnx

    model = onnx.load_from_string(data)
    nodes = [*_parts(model, onnx.NodeProto)]
    fixed = {each.name: each for each in model.graph.initializer}
    fixed |= {each.output[0]: each.attribute[0].t for each in nodes if each.op_type == "Constant"}
    for node in nodes:
        is_random = node.op_type in _RANDOM
        if node.op_type == "Dropout" and any(node.input[2:]):  # its training_mode
            mode = fixed.get(node.input[2])
            is_random = mode is None or bool(onnx.numpy_helper.to_array(mode).any())
        if is_random:
            raise ElferError(
                f"draws random numbers with {node.op_type}, so no seed would repeat its games. "
                "Export its logits without that, and sample from them with a temperature"
            )


@functools.lru_cache(16)
def _session(model: bytes) -> Any:
    require("onnx", "onnxruntime")
    _refuse_chance(model)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to its makers
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # evaluations have workers, and a forked one has no threads
    options.log_severity_level = 4  # its errors are raised as well
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxAgent(PolicyAgent):
    """Plays the file's `action`. Without one, or with a `temperature`, it plays any `logits`."""

    def __init__(
        self, model: bytes, name: str, seed: int | None = None, temperature: float | None = None
    ) -> None:
        self._model, self.name = model, name
        with about(name), naming_failures_of("reading it as an ONNX model"):
            session = _session(model)
        inputs = {each.name: each.shape for each in session.get_inputs()}
        outputs = [each.name for each in session.get_outputs()]
        self._outputs = [each for each in OUTPUTS if each in outputs]
        with about(name):
            if not (INPUTS[0] in inputs and {*inputs} <= {*INPUTS} and self._outputs):
                raise ElferError(
                    "needs the input observation, may have action_mask, and needs the output "
                    f"action or logits. It has {quoted([*inputs])} and {quoted(outputs)}"
                )
            families = {(each.observation.size,): each for each in FAMILIES}
            if not (family := families.get((*inputs[INPUTS[0]][1:],))):
                raise ElferError(
                    f"takes observations {quoted(inputs[INPUTS[0]])}, and those of v0 are [batch, "
                    f"size] with a size of {', '.join(str(size) for (size,) in families)}"
                )
            text = session.get_modelmeta().custom_metadata_map.get("elfer")
            noted = check_stamp(parse_json(text), "onnx", ONNX_VERSION) if text else {}
            if (made_for := noted.get("env_version", family.env_version)) != family.env_version:
                raise ElferError(f"was made for env {quoted(made_for)}: upgrade elfer-env")
            super().__init__(
                seed, noted.get("temperature", 0) if temperature is None else temperature
            )
        own, self._width = variants_of(family), (inputs.get(INPUTS[1]) or [None])[-1]
        self.variants = tuple(each for each in own if each in listed(noted.get("variants", own)))
        self.gives_q_values = bool(noted.get("q_values"))

    def check_rules(self, rules: Rules) -> None:
        super().check_rules(rules)
        game = Game(Rules() if rules.setup.partners and self._is_deaf else rules, 0)
        seen, masks = as_batch(game.observe(game.current_player))
        if isinstance(self._width, int) and self._width != masks.shape[1]:
            raise ElferError(
                f"{self.name} has {self._width} actions, and this game {masks.shape[1]}"
            )
        checked_logits(self.name, self._logits(seen, masks), masks)

    def _run(self, output: str, observations: Bytes, masks: Bytes) -> Array:
        from onnx import TensorProto, helper

        session = _session(self._model)
        given = dict(zip(INPUTS, (observations, masks), strict=True))
        declared, count = session.get_inputs(), len(masks)
        # Most exporters fix the size of a batch unless they are told not to.
        size = declared[0].shape[0] if isinstance(declared[0].shape[0], int) else count
        with naming_failures_of(self.name):
            for each in declared:
                kind = TensorProto.DataType.Value(each.type.removeprefix("tensor(")[:-1].upper())
                given[each.name] = given[each.name].astype(helper.tensor_dtype_to_np_dtype(kind))
            batches = (np.arange(start, start + size) % count for start in range(0, count, size))
            feeds = ({each.name: given[each.name][rows] for each in declared} for rows in batches)
            parts = [np.asarray(session.run([output], feed)[0]) for feed in feeds]
        # An exporter may drop or add an axis of size 1.
        shape = [size, masks.shape[1]] if output == "logits" else [size]
        if [*parts[0].squeeze().shape] != [each for each in shape if each != 1]:
            raise ElferError(
                f"{self.name}: its output {output} has the shape {[*parts[0].shape]}, and a batch "
                f"of {size} in this game needs {shape}"
            )
        return np.concatenate([part.reshape(shape) for part in parts])[:count]

    @property
    def _plays_logits(self) -> bool:
        return "logits" in self._outputs and (self.temperature > 0 or "action" not in self._outputs)

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        if self._plays_logits or not len(action_masks):
            return super()._act_batch(observations, action_masks)
        return self._actions(*self.checked(observations, action_masks))

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array | None:
        if self._plays_logits:
            return super().action_probs(observations, action_masks)
        return one_hot(self._act_batch(observations, action_masks), action_masks)

    def _actions(self, observations: Bytes, masks: Bytes) -> Ints:
        actions = self._run("action", observations, masks)
        with about(self.name):
            return as_actions(actions, len(masks))

    def _logits(self, observations: Bytes, masks: Bytes) -> Floats:
        if not len(masks):
            return masks.astype(np.float32)
        if "logits" in self._outputs:
            return self._run("logits", observations, masks).astype(np.float32)
        is_chosen = one_hot(self._actions(observations, masks), masks)
        return np.where(is_chosen, 0, UNREACHABLE).astype(np.float32)

    def _checked_forward(self, observations: Bytes, masks: Bytes) -> tuple[Floats, Floats]:
        logits = checked_logits(self.name, self._logits(observations, masks), masks)
        return logits, np.full(len(logits), np.nan, np.float32)
