"""What Numba needs: decorators with a safe cache, threads, and sets of cards as bits."""
