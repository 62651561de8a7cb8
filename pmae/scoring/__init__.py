"""How good a frozen encoder is: its features, the probes, the baselines and the metrics."""

IMBALANCE = 2  # the largest class over the smallest
FEWEST_UNITS = 20  # of images or groups: with fewer, no verdict is given
