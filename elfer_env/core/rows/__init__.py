"""The row games: `classic` and its variants."""
