"""Today's code must take the steps that a record shows, or have another version.

A stored result is reused for as long as its key holds. So when one of these fails after a change
that was meant, raise the `version` of what changed. Then run this file as a script, which writes
the new version's records to `stored/replays/`.
"""

import tempfile
from pathlib import Path

import pytest
import torch

import pmae
from pmae import Config
from pmae.commands.planning import plan
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.maskings import BUILT_IN
from pmae.objectives import edges
from pmae.results.records import read_record, write_record
from pmae.training.step import Trainer

TOP = Path(__file__).parents[2]
REPLAYS = TOP / "tests/stored/replays"
SMALL = Config(preset="smoke", image_size=32, batch_size=32, epochs=1, precision="fp32")
SMALL = SMALL.replace(probes="linear", score_test=False, device="cpu")
CASES = {masking: {"masking": masking} for masking in sorted(BUILT_IN)} | {
    "pixels": {"target": "pixels", "mask_per": "batch", "optimizer": "adamw"},
    "edges": {"target": "image", "drop_patches": 0.5, "edge_weight": 0.3},
    "views": {"view_weight": 1.0, "colour_jitter": 0.3},
    "codes": {"masking": "patch", "target": "codes"},
    "gan": {"masking": "object", "gan_weight": 1.0, "normalise_target": False},
}
# Of the book's own records, those that need no first stage and no long start.
BOOK = {
    "book-pca": Config(preset="quick-1"),
    "book-patch": Config(preset="objects-reduced", masking="patch"),
}


def check_replay(config, folder, points):
    planned = plan(config.replace(precision="fp32", device="cpu"))
    path = next(folder.glob(f"{planned.keys['training']}*.json"), None)
    assert path, "No record has this key. If that change was meant, run this file as a script."
    record, data = read_record(path), planned.data.limited(config.limit)
    assert record["environment"]["precision"] == "fp32"
    train = Subset(data, data.splits["train"], Preprocessing.fit(data), torch.device("cpu"))
    trainer, recorded = Trainer(planned.config, train), record["loss_curve"]["loss"]
    parts = trainer.traces["loss"].tensor_split(len(recorded))[:points]
    for _ in range(sum(map(len, parts))):
        trainer.train_step()
    assert [float(part.mean()) for part in parts] == pytest.approx(recorded[:points], rel=2e-4), (
        f"{path.name} no longer replays. Raise the version of what changed, among "
        f"{planned.config.objective.versions(planned.config)}, or TRAINING_VERSION."
    )


@pytest.mark.parametrize("case", CASES)
def test_each_objective_and_basis_replays_its_record(case):
    check_replay(SMALL.replace(**CASES[case]), REPLAYS, 8)


@pytest.mark.parametrize("case", BOOK)
def test_the_books_records_replay(case):
    check_replay(BOOK[case], TOP / "data/results/scenes", 1)


def test_a_changed_constant_fails_and_so_does_a_changed_key(monkeypatch):
    config = SMALL.replace(**CASES["edges"])
    monkeypatch.setattr(edges, "FLOOR", 1.2 * edges.FLOOR)
    with pytest.raises(AssertionError, match="Raise the version"):
        check_replay(config, REPLAYS, 8)
    monkeypatch.setattr(edges.EdgeLoss, "version", edges.EdgeLoss.version + 1)
    with pytest.raises(AssertionError, match="No record has this key"):
        check_replay(config, REPLAYS, 8)


if __name__ == "__main__":
    for settings in CASES.values():
        config = SMALL.replace(**settings)
        if not (path := REPLAYS / f"{plan(config).keys['training']}.json").exists():
            with tempfile.TemporaryDirectory() as out:
                write_record(path, pmae.pretrain(config, out=out).result)
