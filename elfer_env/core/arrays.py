"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.int8]
Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]

#: One element of a structured array. Compiled code reads its fields as attributes.
State: TypeAlias = Any


class Observation(TypedDict):
    """What one seat is given."""

    observation: Bytes
    action_mask: Bytes
