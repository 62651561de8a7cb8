"""The training step, its faster forms on a GPU, and the loop around it."""
