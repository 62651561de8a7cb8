"""What a training step costs: counted in `flops.py`, timed beside a peer in `benchmark.py`."""
