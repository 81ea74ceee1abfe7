"""Safetensors files with a versioned header: the container of weights and checkpoints."""

import json
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from elfer_env.core.arrays import Array
from elfer_env.core.common.families import FAMILIES
from elfer_env.errors import ElferError, quoted
from elfer_env.files import check_stamp, parse_json, stamp


def pack(
    kind: str,
    version: int,
    env_version: str,
    header: Mapping[str, Any],
    tensors: Mapping[str, Array],
) -> bytes:
    stamped = {**stamp(kind, version), "env_version": env_version, **header}
    # safetensors silently scrambles an array that is not contiguous.
    arrays = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(arrays, {"elfer": json.dumps(stamped)})


def unpack(kind: str, newest: int, data: bytes) -> tuple[str, dict[str, Any], dict[str, Array]]:
    """The env version, header and tensors that `pack` stored."""
    if data.startswith((b"PK\x03\x04", pickle.PROTO)) and data[8:9] != b"{":
        raise ElferError(f"is a zip or a pickle, which can run code, not an elfer-{kind} file")
    try:
        tensors = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ElferError(f"is cut short, or is no safetensors file of ours ({error})") from None
    # The library reads metadata from a path only, and ranks without a disk get bytes.
    index = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    text = (index.get("__metadata__") or {}).get("elfer")
    if text is None:
        raise ElferError(f"is a safetensors file, but not an elfer-{kind} file")
    header = check_stamp(parse_json(text), kind, newest)
    if (made_for := header.pop("env_version", None)) not in [f.env_version for f in FAMILIES]:
        raise ElferError(f"was made for observation version {quoted(made_for)}: upgrade elfer-env")
    for name, tensor in tensors.items():
        # A network of one's own may hold an infinite mask, as a transformer does.
        if np.isnan(tensor).any() or (
            np.isinf(tensor).any()
            and kind == "weights"
            and "custom" not in str(header.get("architecture"))
        ):
            raise ElferError(f"its tensor {quoted(name)} holds NaN or infinity")
    return made_for, header, tensors


def check_shapes(tensors: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name in sorted({*tensors, *shapes}):
        if name not in tensors or name not in shapes:
            problem = "is missing" if name in shapes else "does not belong to this network"
            raise ElferError(f"the tensor {quoted(name)} {problem}")
        if tensors[name].shape != shapes[name]:
            raise ElferError(
                f"the tensor {quoted(name)} has shape {tensors[name].shape}, not {shapes[name]}"
            )
