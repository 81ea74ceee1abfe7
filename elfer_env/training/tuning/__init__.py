"""Tuning a method for a track, by the procedure that the baselines had."""
