"""The versions that results and stored files are stamped with."""

__version__ = "0.1.0"

#: Rises when deals, observations, rewards or baselines change; never for speed.
ENV_VERSION = "v0"
