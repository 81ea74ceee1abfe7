"""The release's version, and that of the envs that it makes by default."""

__version__ = "0.3.0"

#: Results and stored files are stamped with their own game's: `Rules.env_version`.
ENV_VERSION = "v0"
