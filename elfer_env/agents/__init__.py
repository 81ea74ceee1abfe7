"""Agents: an observation goes in, an action comes out."""

from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.loading.registry import load_agent
from elfer_env.agents.mixture import Mixture

__all__ = ["Agent", "Mixture", "RecurrentAgent", "load_agent"]
