"""Grading single moves: their values, sets of graded positions, and reviews of whole rounds."""
