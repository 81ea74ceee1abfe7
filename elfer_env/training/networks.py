"""A torch network on its way to a weights file or to an agent, and back."""

from torch import nn

from elfer_env.agents.adapters.torch_agent import TorchAgent
from elfer_env.files import PathLike, about
from elfer_env.networks.torch_modules import HalfRowNetwork, TalkerNetwork, architecture_of
from elfer_env.networks.torch_policy import Outputs, arrays_of, set_arrays
from elfer_env.networks.weights import Weights

__all__ = [
    "HalfRowNetwork",
    "Outputs",
    "TalkerNetwork",
    "TorchAgent",
    "load_weights",
    "save_weights",
]


def save_weights(network: nn.Module, path: PathLike) -> None:
    """Write a network's weights to a file.

    Args:
        network: Any torch module. If it is one of ours, `load_agent` takes the file, without torch.
        path: The file, which usually ends in `.safetensors`.
    """
    Weights(architecture_of(network), arrays_of(network), {}).save(path)


def load_weights(network: nn.Module, path: PathLike) -> nn.Module:
    """Fill a network with stored weights, and return it.

    Args:
        network: A torch module with the same layers.
        path: A run folder or a weights file.

    Raises:
        ElferError: If the file cannot be read, or its tensors do not fit.
    """
    weights = Weights.load(path)
    with about(path):
        set_arrays(network, weights.tensors)
    return network
