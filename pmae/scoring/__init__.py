"""How good a frozen encoder is: its features, the probes, the baselines and the metrics."""
