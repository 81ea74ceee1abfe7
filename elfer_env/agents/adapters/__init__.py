"""Other libraries' models as agents: torch modules, SB3 models and OpenSpiel policies."""
