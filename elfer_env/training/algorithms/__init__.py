"""The learning algorithms, by the names of their papers."""
