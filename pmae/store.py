"""Records by config: reuse the one that matches, and train anything else.

A store is a folder with `manifest.json` and `NAME/KEYS.json`. The manifest maps data set names to
fingerprints, so that records are found where the data is absent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pmae.config import Config
from pmae.data import ImageSet, Shape
from pmae.errors import MissingDataError
from pmae.evaluation import evaluate, file_stem
from pmae.files import read_json, write_bytes, write_json
from pmae.finetuning import finetune
from pmae.pretraining import Plan, execute, plan
from pmae.recipe import Recipe
from pmae.records import Record, read_record, record_keys, write_record
from pmae.run import Run
from pmae.settings import parse_flag
from pmae.snapshots import has_snapshots

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    record: Record
    data: ImageSet | None  # None where the record was found without it
    pictures_path: Path  # may not exist, unless pictures were asked for
    trained: bool  # False if the record comes from the store


@dataclass(frozen=True)
class Source:
    """What must be known of a data set to find its records."""

    name: str
    fingerprint: str
    train: int
    image_size: int

    @classmethod
    def of(cls, data: ImageSet) -> "Source":
        return cls(data.name, data.fingerprint, len(data.splits["train"]), data.size)

    def resolve(self, config: Config) -> Config:
        size = Shape(config.image_size, config.size_step).side(self.image_size)
        return config.resolve(size, self.train)

    def keys(self, config: Config, recipe: Recipe | None = None) -> dict[str, str]:
        keys = record_keys(self.resolve(config), self.fingerprint)
        return keys | ({"finetune": recipe.key(self.fingerprint)} if recipe else {})


def place(name: str, keys: Mapping[str, str]) -> Path:
    """A record's path within a store."""
    return Path(name) / f"{'-'.join(keys.values())}.json"


def _manifest_name(name: str, config: Config) -> str:
    """Some sets have other pixels, and so another fingerprint, at another size."""
    return f"{name}@{config.image_size}" if config.image_size else name


@dataclass(frozen=True)
class Store:
    results: Path  # records that are kept
    runs: Path  # whole runs with their weights, and the records that are not published
    publish: bool = False  # write new records into `results`
    retrain_before: float = 0.0  # reuse nothing that was written before this time

    def _fresh(self, path: Path) -> bool:
        return path.exists() and path.stat().st_mtime >= self.retrain_before

    def _found(self, path: Path) -> Path | None:
        folders = [self.results, *([] if self.publish else [self.runs / "records"])]
        return next((folder / path for folder in folders if self._fresh(folder / path)), None)

    def manifest(self) -> dict[str, Any]:
        path = self.results / "manifest.json"
        return read_json(path, FORMAT_VERSION)["datasets"] if path.exists() else {}

    def _listed(self, config: Config) -> Source | None:
        entry = self.manifest().get(_manifest_name(config.dataset, config))
        return entry and Source(config.dataset, **entry)

    def source(self, config: Config) -> Source:
        """`config`'s data set: as it is here, or else as the manifest has it, or downloaded."""
        try:
            return Source.of(plan(config, download=False).data)
        except MissingDataError:
            return self._listed(config) or Source.of(plan(config).data)

    def find(self, source: Source, config: Config, recipe: Recipe | None = None) -> Record | None:
        """The record of `config`, or of fine-tuning it by `recipe`, if there is one."""
        path = self._found(place(source.name, source.keys(config, recipe)))
        return read_record(path) if path else None

    def _run(self, source: Source, config: Config) -> Run:
        return Run(self.runs / file_stem(source.name, source.keys(config)["training"]))

    def has_weights(self, source: Source, config: Config) -> bool:
        """Whether `config` can be scored or fine-tuned with no more pre-training."""
        return self._usable(self._run(source, config), config)

    def _usable(self, run: Run, config: Config) -> bool:
        if not self._fresh(run.result_path):
            return False
        return not config.curve or has_snapshots(run, run.checkpoint.header["steps"])

    def _make(self, planned: Plan, recipe: Recipe | None, report: bool) -> tuple[Record, Run]:
        """Runs that differ only in how they are scored share one folder and one training."""
        config = planned.config
        run = Run(self.runs / file_stem(planned.data.name, planned.keys["training"]))
        if not self._usable(run, config):
            run = execute(planned, run, overwrite=True, report=report)
        scoring = config.of_role("evaluation") | config.of_role("data") | config.of_role("runtime")
        if recipe:
            record = finetune(run, **scoring | asdict(recipe))
        else:
            record = run.result if run.result["keys"] == planned.keys else evaluate(run, **scoring)
        return record | {"config": config.as_dict()}, run

    def _list(self, config: Config, source: Source) -> None:
        entry = {name: value for name, value in asdict(source).items() if name != "name"}
        datasets = self.manifest() | {_manifest_name(source.name, config): entry}
        manifest = {"format_version": FORMAT_VERSION, "datasets": dict(sorted(datasets.items()))}
        write_json(self.results / "manifest.json", manifest)

    def obtain(
        self, config: Config, pictures: bool = False, recipe: Recipe | None = None
    ) -> Outcome:
        """The record of `config`, or of fine-tuning it by `recipe`.

        With `pictures`, the data and the model's outputs come too.
        """
        try:
            planned = plan(config, download=pictures)
        except MissingDataError:
            if pictures:
                raise
            listed = self._listed(config)
            if listed and (found := self._found(place(listed.name, listed.keys(config, recipe)))):
                return Outcome(read_record(found), None, found.with_suffix(".npz"), trained=False)
            planned = plan(config)
        data = planned.data
        tuned = {"finetune": recipe.key(data.fingerprint)} if recipe else {}
        path = place(data.name, planned.keys | tuned)
        found = self._found(path)
        if found and (not pictures or self._fresh(found.with_suffix(".npz"))):
            return Outcome(read_record(found), data, found.with_suffix(".npz"), trained=False)
        record, run = self._make(planned, recipe, report=pictures)
        path = (self.results if self.publish else self.runs / "records") / path
        record = write_record(path, record)
        if self.publish:
            self._list(config, Source.of(data))
            if pictures and data.name == "scenes":  # the only images that are ours to hand out
                write_bytes(path.with_suffix(".npz"), run.pictures_path.read_bytes())
        return Outcome(record, data, run.pictures_path, trained=True)


def train_in(folder: Path, configs: Sequence[Config], overwrite: object = False) -> list[Outcome]:
    """Train in a folder of the caller's, and not in a store. Several seeds get one each in it."""
    outcomes = []
    for config in configs:
        planned = plan(config)
        out = folder / f"seed-{config.seed}" if len(configs) > 1 else folder
        run = execute(planned, out, parse_flag("overwrite", overwrite))
        outcomes.append(Outcome(run.result, planned.data, run.pictures_path, trained=True))
    return outcomes
