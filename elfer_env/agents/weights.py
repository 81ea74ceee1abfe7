"""SB3 zips of releases 0.1.0 and 0.2.0 name this module, and SB3 unpickles them itself."""

from elfer_env.networks.weights import Architecture as Architecture
