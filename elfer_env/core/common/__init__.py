"""What the two engines have in common: their state, their layouts and their entry points."""
