"""Agents: an observation goes in, an action comes out."""

from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.loading.registry import load_agent

__all__ = ["Agent", "RecurrentAgent", "load_agent"]
