"""Scripts that measure time and memory: `python -m pmae_experiments.benchmarks.NAME`."""
