"""The experiments of the second paper, on object masking."""
