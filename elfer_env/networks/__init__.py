"""The architectures, with a module for each, and the weights files that hold them."""
