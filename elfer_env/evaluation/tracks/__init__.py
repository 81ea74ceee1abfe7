"""The four tracks of `elfer-benchmark-2`. A change to any of them makes a new protocol."""

from elfer_env.evaluation.tracks.adapt import Adapt
from elfer_env.evaluation.tracks.base import Track
from elfer_env.evaluation.tracks.learn import Learn
from elfer_env.evaluation.tracks.play import Play
from elfer_env.evaluation.tracks.solve import Solve

TRACKS: dict[str, Track] = {each.name: each for each in (Play(), Learn(), Solve(), Adapt())}
