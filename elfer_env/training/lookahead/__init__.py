"""The method that trained `pretrained-v1`."""
