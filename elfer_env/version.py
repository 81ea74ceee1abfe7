"""The release's version, and that of the envs that it makes by default."""

__version__ = "0.5.0"
"""The package's version."""

ENV_VERSION = "v0"
"""The version of the envs. Stored files have their own game's: `Rules.env_version`."""
