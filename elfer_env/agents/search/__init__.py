"""Agents that search over worlds: arrangements of the cards that they cannot see."""
