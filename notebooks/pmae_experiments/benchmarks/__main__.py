"""Measures again the tables of data/benchmarks/ that the manual shows."""

import argparse
from importlib import import_module

ON_COCO = ("imported", "objects", "vit_b")

parser = argparse.ArgumentParser("pmae_experiments.benchmarks", description=__doc__)
parser.add_argument("name", choices=("bases", "folders", "library", "predict", *ON_COCO))
parser.add_argument("coco", nargs="?", help=f"a COCO folder, for {', '.join(ON_COCO)}")

if __name__ == "__main__":
    given = parser.parse_args()
    if bool(given.coco) != (given.name in ON_COCO):
        parser.error(f"{', '.join(ON_COCO)} take a COCO folder, and the others take none")
    import_module(f"{__package__}.{given.name}").main(*filter(None, [given.coco]))
