"""Records by config: reuse the one that matches, and train anything else.

A store is a folder with `manifest.json` and `NAME/KEYS.json`. The manifest maps data set names to
fingerprints, so that records are found where the data is absent.

Precision is no part of a key. Where one is asked for and `KEYS.json` has another, the record is
`KEYS-PRECISION.json`.

A second stage names its first by a config, `after`, since a folder would tie it to one machine.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from pmae import solvers
from pmae.commands.evaluate import evaluate
from pmae.commands.finetune import finetune, finetuning_precision
from pmae.commands.planning import Plan, plan, plan_in
from pmae.commands.pretrain import execute
from pmae.config import EVALUATION_VERSION, Config, FinetuneConfig
from pmae.data import SYNTHETIC, ImageSet, Shape, locate
from pmae.device import meets
from pmae.errors import MissingDataError
from pmae.files import digest, read_json, write_bytes, write_json
from pmae.objectives.edges import EdgeLoss
from pmae.results.pictures import write_pictures
from pmae.results.records import Record, read_record, record_keys, write_record
from pmae.results.run import Run, file_stem, has_snapshots
from pmae.scoring.scores import why_no_probes
from pmae.settings import parse_flag
from pmae.training.loop import Watch
from pmae_experiments.diagnostics import NEED_A_DECODER, Diagnostics
from pmae_experiments.kept import Kept

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Obtained:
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
    masks: str | None = None  # their fingerprint
    labelled: bool = True  # well enough to be probed
    start: str | None = None  # identifies the weights of the `init_from` that it was asked for with

    @classmethod
    def of(cls, planned: Plan) -> "Source":
        data = planned.data
        known = data.name, data.fingerprint, len(data.splits["train"]), data.size
        return cls(*known, data.masks_fingerprint, not why_no_probes(data), planned.start)

    def resolve(self, config: Config) -> Config:
        size = Shape(config.image_size, config.size_step).side(self.image_size)
        return config.resolve(size, self.train)

    def _end_of(self, config: Config) -> str:
        """Identifies the weights that `config` ends with, as `Plan.keys` does from a checkpoint."""
        config, images = self.resolve(config), min(self.train, config.limit or self.train)
        assert config.epochs
        steps = config.epochs * max(1, images // config.batch_size)
        return f"{self.keys(config)['training']}@{steps}"

    def keys(
        self,
        config: Config,
        recipe: FinetuneConfig | None = None,
        after: Config | None = None,
        exam: Diagnostics | None = None,
    ) -> dict[str, str]:
        start = self._end_of(after) if after else self.start
        config = config.replace(init_from=start) if start else config
        keys = record_keys(self.resolve(config), self.fingerprint, start, self.masks)
        keys |= {"finetune": recipe.key(self.fingerprint)} if recipe else {}
        return keys | ({"exam": exam.key} if exam else {})


def place(name: str, keys: Mapping[str, str]) -> Path:
    """A record's path within a store."""
    return Path(name) / f"{'-'.join(keys.values())}.json"


def _apart(path: Path, precision: str) -> Path:
    return path.with_stem(f"{path.stem}-{precision}")


def _computed_in(record: Record, precision: str) -> bool:
    if "finetune" in record["scores"] and not meets(finetuning_precision(record), precision):
        return False
    return meets(record["environment"]["precision"], precision)


def _manifest_name(name: str, config: Config) -> str:
    """Some sets have other pixels, and so another fingerprint, at another size or for a model."""
    if config.init_from:
        return f"{name}@{config.init_from}"
    return f"{name}@{config.image_size}" if config.image_size else name


@dataclass(frozen=True)
class Store:
    results: Path  # records that are kept
    runs: Path  # whole runs with their weights, and the records that are not published
    publish: bool = False  # write new records into `results`
    retrain_before: float = 0.0  # reuse nothing that was written before this time
    encoders: Path | None = None  # those whose runs were not kept

    def _fresh(self, path: Path) -> bool:
        return path.exists() and path.stat().st_mtime >= self.retrain_before

    def locate(self, path: Path) -> Path | None:
        """Where the file at a `place` is, if anywhere."""
        folders = [self.results, *([] if self.publish else [self.runs / "records"])]
        return next((folder / path for folder in folders if self._fresh(folder / path)), None)

    def _place_in(self, precision: str, usual: Path) -> Path:
        """`usual`, unless a record of another `precision` than the one asked for has taken it."""
        if precision == "auto":
            return usual
        found, apart = self.locate(usual), _apart(usual, precision)
        if self.locate(apart) or (found and not _computed_in(read_record(found), precision)):
            return apart
        return usual

    def place_of(self, record: Record) -> Path:
        """The path within this store of a record that it gave."""
        usual = place(record["data"]["name"], record["keys"])
        found = self.locate(apart := _apart(usual, record["environment"]["precision"]))
        return apart if found and read_record(found) == record else usual

    def manifest(self) -> dict[str, Any]:
        path = self.results / "manifest.json"
        return read_json(path, FORMAT_VERSION)["datasets"] if path.exists() else {}

    def _listed(self, config: Config) -> Source | None:
        entry = self.manifest().get(_manifest_name(config.dataset, config))
        return entry and Source(config.dataset, **entry)

    def source(self, config: Config) -> Source:
        """`config`'s data set: as it is here, or else as the manifest has it, or downloaded."""
        try:
            return Source.of(plan(config, download=False))
        except MissingDataError:
            return self._listed(config) or Source.of(plan(config))

    def find(
        self,
        source: Source,
        config: Config,
        recipe: FinetuneConfig | None = None,
        after: Config | None = None,
        exam: Diagnostics | None = None,
    ) -> Record | None:
        """The record that `obtain` would give, if there is one."""
        usual = place(source.name, source.keys(config, recipe, after, exam))
        path = self.locate(self._place_in(config.precision, usual))
        return read_record(path) if path else None

    def _described(self, config: Config) -> Source | None:
        """`config`'s data as a record has it that was copied here without the manifest's entry."""
        for path in sorted((self.results / Path(config.dataset).name).glob("*.json")):
            data, side = (record := read_record(path))["data"], record["config"]["image_size"]
            if config.image_size in (None, side) and not config.init_from:
                return Source(data["name"], data["fingerprint"], data["train"], side)
        return None

    def _known(self, config: Config) -> Source | None:
        listed = self._listed(config)
        with suppress(MissingDataError):
            if not listed or locate(config.dataset):
                return Source.of(plan(config, download=False))
        return listed or self._described(config)

    def sources(self, configs: Iterable[Config], download: bool = False) -> list[Source | None]:
        """The data set of each. Without `download`, it is None where nothing here describes it."""
        found: dict[str, Source | None] = {}
        named = [
            (repr([c.of_role("data"), c.image_size, c.size_step, c.init_from]), c) for c in configs
        ]
        for name, config in named:
            if name not in found:
                found[name] = self.source(config) if download else self._known(config)
        return [found[name] for name, _ in named]

    def find_all(self, configs: Iterable[Config]) -> list[Record | None]:
        """The record of each, or None. It downloads nothing."""
        configs = list(configs)
        pairs = zip(self.sources(configs), configs, strict=True)
        return [self.find(source, config) if source else None for source, config in pairs]

    def with_edge_map(self, record: Record) -> Record:
        """Records from before the edge map was a baseline share one for it, in `edges/`."""
        if not record["baselines"] or "edges" in record["baselines"]:
            return record
        settings = [record["config"][name] for name in ("image_size", "limit", "normalise")]
        versions = [EVALUATION_VERSION, EdgeLoss.version, solvers.VERSIONS["linear"]]
        key = digest([versions, record["data"]["fingerprint"], settings])
        path = self.locate(Path(record["data"]["name"], "edges", f"{key}.json"))
        edges = read_record(path)["baselines"] if path else {}
        return record | {"baselines": record["baselines"] | edges}

    def _run(self, source: Source, config: Config, after: Config | None) -> Run:
        return self._folder(source.name, source.keys(config, after=after)["training"], config)

    def _folder(self, name: str, key: str, config: Config) -> Run:
        """As with records, a run in another precision than the one asked for is left in peace."""
        usual = Run(self.runs / file_stem(name, key))
        if config.precision == "auto":
            return usual
        apart = Run(f"{usual.folder}-{config.precision}")
        taken = usual.checkpoint_path.exists() and not meets(usual.precision, config.precision)
        return apart if taken or apart.folder.exists() else usual

    def _usable(self, run: Run, config: Config) -> bool:
        if not self._fresh(run.result_path):
            return False
        return not config.curve or has_snapshots(run, run.checkpoint.header["steps"])

    def _trained(self, planned: Plan, after: Config | None = None, report: bool = False) -> Run:
        """Runs that differ only in how they are scored share one folder and one training."""
        if after and self._usable(
            run := self._run(Source.of(planned), planned.config, after), planned.config
        ):
            return run
        if after:
            planned = plan(planned.config.replace(init_from=self._trained(plan(after)).folder))
        run = self._folder(planned.data.name, planned.keys["training"], planned.config)
        if self._usable(run, planned.config):
            return run
        return execute(planned, run, overwrite=True, report=report)

    def _restored(self, planned: Plan) -> Run | None:
        """A kept encoder's run, unless the whole run is here. It has no decoder or snapshots."""
        name, key, config = planned.data.name, planned.keys["training"], planned.config
        kept = self.encoders and Kept.find(self.encoders, key)
        if not kept or config.curve or self._usable(self._folder(name, key, config), config):
            return None
        if not (self._fresh(kept.path) and meets(kept.environment["precision"], config.precision)):
            return None
        run = Run(self.runs / f"{file_stem(name, key)}-encoder")
        return run if run.finished else kept.restore(planned, run)

    def train(self, planned: Plan, watch: Watch) -> Run:
        """Take the steps alone, for as long as `watch` agrees. `obtain` then scores the run."""
        run = self._folder(planned.data.name, planned.keys["training"], planned.config)
        return (
            run if self._usable(run, planned.config) else execute(planned, run, True, watch=watch)
        )

    def _score(self, run: Run, planned: Plan, recipe: FinetuneConfig | None) -> Record:
        config = planned.config
        scoring = config.of_role("evaluation") | config.of_role("data") | config.of_role("runtime")
        if recipe:
            return finetune(run, **scoring | asdict(recipe))
        same = run.result["keys"]["evaluation"] == planned.keys["evaluation"]
        return run.result if same else evaluate(run, **scoring)

    def _list(self, config: Config, source: Source) -> None:
        left_out = {"name"} if source.start else {"name", "start"}
        entry = {name: value for name, value in asdict(source).items() if name not in left_out}
        with FileLock(self.runs / ".manifest.lock"):  # runs may end side by side
            datasets = self.manifest() | {_manifest_name(source.name, config): entry}
            listed = {"format_version": FORMAT_VERSION, "datasets": dict(sorted(datasets.items()))}
            write_json(self.results / "manifest.json", listed)

    def obtain(
        self,
        config: Config,
        pictures: bool = False,
        recipe: FinetuneConfig | None = None,
        after: Config | None = None,
        exam: Diagnostics | None = None,
    ) -> Obtained:
        """The record of `config`, or of fine-tuning it by `recipe`, or of the diagnostics `exam`.

        With `pictures`, the data and the model's outputs come too.
        """
        job = config, recipe, after, exam
        try:
            planned = plan(config, download=pictures)
        except MissingDataError:
            if pictures:
                raise
            listed = self._listed(config)
            usual = listed and place(listed.name, listed.keys(*job))
            if usual and (found := self.locate(self._place_in(config.precision, usual))):
                return Obtained(read_record(found), None, found.with_suffix(".npz"), trained=False)
            planned = plan(config)
        data, source = planned.data, Source.of(planned)
        keys = source.keys(planned.config, *job[1:]) if after or exam else planned.keys
        tuning = {"finetune": recipe.key(data.fingerprint)} if recipe else {}
        path = self._place_in(config.precision, place(data.name, keys | tuning))
        found = self.locate(path)
        if found and (not pictures or self._fresh(found.with_suffix(".npz"))):
            return Obtained(read_record(found), data, found.with_suffix(".npz"), trained=False)

        paints = pictures or (exam and set(exam.parts) & set(NEED_A_DECODER))
        run = None if paints or after else self._restored(planned)
        run, named = run or self._trained(planned, after, report=pictures), planned.config
        path = (self.results if self.publish else self.runs / "records") / path
        # These are the only images that are ours to hand out.
        ours = data.name in SYNTHETIC or (exam and exam.parts == ("examples",))
        if exam:
            entry, shown = exam.run(run, planned.config, data)
            record = self.obtain(config, after=after).record | {"keys": keys, "exam": entry}
            if shown and (ours or not self.publish):
                write_pictures(path.with_suffix(".npz"), shown)
        else:
            record = self._score(run, planned, recipe)
        if after:
            named = named.replace(init_from=file_stem(source.name, source.keys(after)["training"]))
        if self.publish:
            self._list(config, source)  # first, or a kill could leave a record that is not found
            if pictures and ours:
                write_bytes(path.with_suffix(".npz"), run.pictures_path.read_bytes())
        record = write_record(path, record | {"config": named.as_dict()})
        return Obtained(record, data, run.pictures_path, trained=True)


def train_in(folder: Path, configs: Sequence[Config], overwrite: object = False) -> list[Obtained]:
    """Train in a folder of the caller's, and not in a store. Several seeds get one each in it."""
    outcomes = []
    for config in configs:
        out = folder / f"seed-{config.seed}" if len(configs) > 1 else folder
        planned = plan_in(out, config, parse_flag("overwrite", overwrite))
        run = execute(planned, out, parse_flag("overwrite", overwrite))
        outcomes.append(Obtained(run.result, planned.data, run.pictures_path, trained=True))
    return outcomes
