"""The rules: cards, the compiled engines, observations and the checked `Game`."""
