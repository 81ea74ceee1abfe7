"""The half-row and reader networks once more, each as one compiled forward pass."""
