"""Whether two agents, networks or trainers are the same, from the texts that were noted of them.

A text is `kind:digest`. One without a kind is exact, or was stated by the user, or is from an
earlier release. Digests of different kinds cannot be compared, and nor can the bytecode of
different Pythons.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from elfer_env.agents.loading.fingerprint import fingerprint

#: Of choices in fixed positions; of a network's outputs, as numbers; of code and its data.
MOVES, OUTPUTS, CODE = "moves", "outputs", "code{}.{}".format(*sys.version_info)
#: The names in a run's identities: before that of its first weights, and for `make_network`.
INIT, MADE_NETWORK = "init ", "the network"
UNNOTED = "{} was begun by a release or a Python that left no way to recognise {}"
#: How far those numbers may differ, as they do between machines.
_ROUNDING = 3e-4
_TEXT = re.compile(rf"(?:({MOVES}|{OUTPUTS}|code[\d.]+):)?(.*)", re.DOTALL)


def code_identity(value: Any) -> str:
    return f"{CODE}:{fingerprint(value)}"


def _is_same_part(before: str, now: str) -> bool | None:
    (old_kind, old), (kind, new) = (_TEXT.findall(each)[0] for each in (before, now))
    if old_kind == kind == OUTPUTS:
        one, other = (np.array(each.split(","), float) for each in (old, new))
        return len(one) == len(other) and np.allclose(one, other, 0, _ROUNDING)
    return True if old == new else False if old_kind == kind else None


def is_same(before: str | None, now: str | None) -> bool | None:
    """None if there is no telling. A text may list several, with spaces between them."""
    if before is None or now is None:
        return False
    if len(old := before.split()) != len(new := now.split()):
        return False if _TEXT.findall(before)[0][0] == _TEXT.findall(now)[0][0] else None
    verdicts = [*map(_is_same_part, old, new)]
    return False if False in verdicts else None if None in verdicts else True


def verdicts(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, bool | None]:
    """By name, `is_same` for all that either has."""
    return {name: is_same(before.get(name), now.get(name)) for name in {**now, **before}}
