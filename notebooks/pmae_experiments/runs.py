"""`runs`: from configs to a DataFrame, training whatever has no record."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from filelock import FileLock

from pmae.config import Config, FinetuneConfig
from pmae.console import say
from pmae.errors import PmaeError, plural
from pmae.maskings import objective_of
from pmae.results.frames import as_row
from pmae.results.records import Record
from pmae.settings import as_list
from pmae_experiments.cost.flops import model_flops
from pmae_experiments.diagnostics import PAINTINGS, Diagnostics
from pmae_experiments.notebook import project_store
from pmae_experiments.store import Source, Store

Start: TypeAlias = pd.DataFrame | Config | Iterable[Config | tuple[str, Config]]
LINEAR_ONLY: dict[str, Any] = {"probes": "linear", "curve": False}
TUNING = LINEAR_ONLY | {"score_test": False}
# A frame has these columns even where no run fills them.
COLUMNS = (
    *("dataset", "method", "seed", "scale", "ratio", "linear_val", "linear", "linear_mean"),
    *("linear_sgd", "mlp", "knn", "untrained", "pixels", "edges", "panel", "path", "record"),
    *("config", "after"),
)


class Job(NamedTuple):
    config: Config
    recipe: FinetuneConfig | None
    after: Config | None  # the first stage, if this is a second
    exam: Diagnostics | None


SHORT_FINETUNING = FinetuneConfig(
    epochs=10, batch_size=128, base_lr=4e-3, drop_path=0.0, mixup=0.0, warmup=0.1, crop_area=0.8
)
FINETUNING = dict.fromkeys(("paper", "released", "released-1"), FinetuneConfig(epochs=100)) | {
    "objects-paper": FinetuneConfig(),
    "objects-reduced": replace(SHORT_FINETUNING, epochs=5),
    "smoke": replace(SHORT_FINETUNING, epochs=1),
}


def finetuning_recipe(config: Config, given: object, from_scratch: bool) -> FinetuneConfig:
    """The `given` recipe, or the preset's. Random weights have no early layers to spare."""
    usual = FINETUNING.get(config.preset, SHORT_FINETUNING)
    recipe = given if isinstance(given, FinetuneConfig) else usual
    decay = 1.0 if from_scratch else recipe.layer_decay
    return replace(recipe, seed=config.seed, from_scratch=from_scratch, layer_decay=decay)


def _changed(config: Config, settings: Mapping[str, Any]) -> Config:
    if objective_of(settings.get("masking", config.masking)).hides_patches:
        settings = {"mask_per": "image", "components": None, **settings}
    return config.replace(**settings)


def _asked(
    start: Start, methods: Mapping[str, Mapping[str, Any]] | None, grid: Mapping[str, Any]
) -> Iterator[tuple[str, Config, Config | None]]:
    """Each run's method, config and first stage."""
    if isinstance(start, pd.DataFrame):
        rows = list(zip(start.method, start.config, start.after, strict=True))
    else:
        items = [start] if isinstance(start, Config) else start
        rows = [("", x, None) if isinstance(x, Config) else (x[0], x[1], None) for x in items]
    values = {name: as_list(value) for name, value in grid.items()}
    if empty := [name for name in values if not values[name]]:
        raise PmaeError(f"There is no {empty[0]} to try. Give a list, such as [0.1, 0.2].")
    for method, base, before in rows:
        for name, changes in (methods or {method: {}}).items():
            own = {key: value for key, value in changes.items() if key != "after"}
            first = _changed(base, {**changes["after"], **TUNING}) if "after" in changes else before
            for point in itertools.product(*values.values()):
                config = _changed(base, own | dict(zip(values, point, strict=True)))
                yield name, config, first and first.replace(seed=config.seed)


def _find(store: Store, source: Source, job: Job) -> Record | None:
    """A record of the same training that measured more serves as well."""
    more = {"score_test": True, "probes": "all", "curve": True}
    for count in range(len(more) + 1):
        for changes in itertools.combinations(more.items(), count):
            if record := store.find(source, job.config.replace(**dict(changes)), *job[1:]):
                return record
    return None


def _row(store: Store, record: Record, tuning: bool) -> dict[str, Any]:
    row, config = as_row(store.with_edge_map(record)), record["config"]
    if tuning:
        row = {name: value for name, value in row.items() if not name.endswith("_test")}
    split = "_val" if tuning else f"_{record.get('reported', {}).get('split')}"
    scores = [name for name in row if name.endswith(split) and name != "score_test"]
    row |= {name.removesuffix(split): row[name] for name in scores}
    row |= pd.json_normalize([record.get("exam", {})], sep="_").iloc[0].to_dict()
    encoder = f"{plural(config['depth'], 'layer')} of width {config['width']}"
    if (config["depth"], config["width"]) == (12, 192):
        encoder = f"ViT-T/{config['patch_size']}"
    scale = f"{encoder}, {plural(config['epochs'], 'epoch')}"
    flops = record["images_seen"] * model_flops(Config(**config), record["data"]["channels"])
    row |= {"scale": scale, "panel": f"{row['dataset']}\n{scale}", "flops": flops}
    return row | {"path": store.locate(store.place_of(record)), "record": record}


def runs(
    start: Start,
    methods: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    tuning: bool = False,
    finetune: bool | FinetuneConfig = False,
    from_scratch: bool = False,
    diagnose: Sequence[str] = (),
    train: bool = True,
    **grid: Any,
) -> pd.DataFrame:
    """A row for each of `start`, with each of `methods`' settings, at each point of `grid`.

    `start` is configs, pairs of a name and a config, or rows of an earlier result. A method's
    `after` has the settings of its first stage. With `tuning`, only the linear probe is fitted, and
    test is not scored. With `train` off, a run that has no record has no row. `finetune` may be
    a recipe.
    """
    store, asked = project_store(), list(dict.fromkeys(_asked(start, methods, grid)))
    sources = store.sources((config for _, config, _ in asked), download=train)
    jobs, recipe, exam = [], None, None
    for (_, config, after), source in zip(asked, sources, strict=True):
        if tuning and source and not source.labelled:
            raise PmaeError(f"Cannot tune on {source.name}: it has no labels, or too few.")
        if finetune or from_scratch:
            recipe = finetuning_recipe(config, finetune, from_scratch)
        if diagnose:
            pictures = config.seed == asked[0][1].seed and diagnose[0] in PAINTINGS
            exam = Diagnostics(tuple(diagnose), pictures)
        measured = TUNING if tuning else LINEAR_ONLY if recipe else {}
        jobs.append(Job(config.replace(**measured), recipe, after, exam))
    records = [_find(store, s, job) if s else None for s, job in zip(sources, jobs, strict=True)]
    if train and None in records:
        say(f"{plural(records.count(None), 'run')} to train or score.")
        store.runs.mkdir(parents=True, exist_ok=True)
    rows = []
    for (method, config, after), job, source, record in zip(
        asked, jobs, sources, records, strict=True
    ):
        if train and source and not record:
            key = source.keys(job.config, after=after)["training"]
            with FileLock(store.runs / f".{key}.lock"):  # another notebook may want the same run
                record = store.obtain(job.config, False, *job[1:]).record
        if record:
            named = {"method": method, "config": config, "after": after}
            rows.append(_row(store, record, tuning) | named)
    frame = pd.DataFrame(rows)
    return frame.reindex(columns=list(dict.fromkeys([*COLUMNS, *frame.columns])))
