"""The kinds of network that a weights file can name. Each is a module that fits `Kind`."""

from elfer_env.networks import compact_mlp, half_rows, mlp, reader
from elfer_env.networks.base import Kind

#: A game's default is the first that plays it.
KINDS: dict[str, Kind] = {
    "half_rows": half_rows,
    "mlp": mlp,
    "compact_mlp": compact_mlp,
    "reader": reader,
}
