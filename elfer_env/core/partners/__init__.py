"""`partners`: the row engine, with pairs that must both go out and a call after each turn."""
