"""Self-play PPO for the default network once more, compiled. Tests hold it to torch's."""
