"""`python -m elfer_env`, which is also how `torchrun -m` starts it."""

from elfer_env.cli import main

if __name__ == "__main__":
    main()
