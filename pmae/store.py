"""Records by config: reuse the one that matches, and train anything else.

A store is a folder with `manifest.json` and `NAME/TRAINING_KEY-EVALUATION_KEY.json`. The manifest
maps data set names to fingerprints, so that records are found where the data is absent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.config import Config
from pmae.data import ImageSet, Shape
from pmae.errors import MissingDataError
from pmae.evaluation import evaluate, file_stem
from pmae.files import read_json, write_bytes, write_json
from pmae.pretraining import Plan, execute, plan
from pmae.records import Record, read_record, record_keys, write_record
from pmae.run import Run
from pmae.settings import parse_flag

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    record: Record
    data: ImageSet | None  # None where the record was found without it
    pictures_path: Path  # may not exist, unless pictures were asked for
    trained: bool  # False if the record comes from the store


@dataclass(frozen=True)
class Store:
    results: Path  # records that are kept
    runs: Path  # whole runs, with their weights
    publish: bool = False  # copy the record of each run into `results`
    retrain: bool = False  # reuse nothing

    def _path(self, name: str, keys: dict[str, str]) -> Path:
        return self.results / name / f"{keys['training']}-{keys['evaluation']}.json"

    def manifest(self) -> dict[str, Any]:
        path = self.results / "manifest.json"
        return read_json(path, FORMAT_VERSION)["datasets"] if path.exists() else {}

    def _without_data(self, config: Config) -> Outcome | None:
        if (entry := self.manifest().get(config.dataset)) is None:
            return None
        size = Shape(config.image_size, config.size_step).side(entry["image_size"])
        keys = record_keys(config.resolve(size, entry["train"]), entry["fingerprint"])
        path = self._path(config.dataset, keys)
        if not path.exists():
            return None
        return Outcome(read_record(path), None, path.with_suffix(".npz"), trained=False)

    def _train(self, planned: Plan) -> tuple[Record, Run]:
        """Runs that differ only in how they are scored share one folder and one training."""
        run = Run(self.runs / file_stem(planned.data.name, planned.keys["training"]))
        if run.finished and run.result["keys"] != planned.keys and not self.retrain:
            scoring = planned.config.of_role("evaluation") | planned.config.of_role("data")
            return evaluate(run, **scoring) | {"config": planned.config.as_dict()}, run
        run = execute(planned, run, self.retrain, report=planned.config.probes == "all")
        return run.result, run

    def _keep(self, config: Config, planned: Plan, record: Record, run: Run) -> None:
        data, path = planned.data, self._path(planned.data.name, planned.keys)
        write_record(path, record)
        if data.name == "scenes":  # the only images that are ours to hand out
            write_bytes(path.with_suffix(".npz"), run.pictures_path.read_bytes())
        if config.image_size is None:
            train = len(data.splits["train"])
            entry = {"fingerprint": data.fingerprint, "train": train, "image_size": data.size}
            datasets = dict(sorted((self.manifest() | {data.name: entry}).items()))
            manifest = {"format_version": FORMAT_VERSION, "datasets": datasets}
            write_json(self.results / "manifest.json", manifest)

    def obtain(self, config: Config, pictures: bool = False) -> Outcome:
        """The record of `config`. With `pictures`, the data and the model's outputs come too."""
        try:
            planned = plan(config, download=pictures or self.retrain)
        except MissingDataError:
            if pictures or self.retrain:
                raise
            if outcome := self._without_data(config):
                return outcome
            planned = plan(config)
        path = self._path(planned.data.name, planned.keys)
        stored = path.with_suffix(".npz")
        if path.exists() and not self.retrain and (stored.exists() or not pictures):
            return Outcome(read_record(path), planned.data, stored, trained=False)
        record, run = self._train(planned)
        if self.publish:
            self._keep(config, planned, record, run)
        return Outcome(record, planned.data, run.pictures_path, trained=True)


def train_in(folder: Path, configs: Sequence[Config], overwrite: object = False) -> list[Outcome]:
    """Train in a folder of the caller's, and not in a store. Several seeds get one each in it."""
    outcomes = []
    for config in configs:
        planned = plan(config)
        out = folder / f"seed-{config.seed}" if len(configs) > 1 else folder
        run = execute(planned, out, parse_flag("overwrite", overwrite))
        outcomes.append(Outcome(run.result, planned.data, run.pictures_path, trained=True))
    return outcomes
