"""Bit tricks, which the engines see only as sets of cards."""
