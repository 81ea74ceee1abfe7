"""The whole tree of a small two-player row game, and strategies on it. It knows no agents."""
