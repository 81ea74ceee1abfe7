"""Stored SB3 zips name this module, and SB3 unpickles them itself."""

from elfer_env.networks.weights import Architecture as Architecture
