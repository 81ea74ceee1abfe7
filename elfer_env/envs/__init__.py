"""The multi-seat environments. They adapt the core and hold no rule."""
