"""The committed records, against today's keys."""

from pathlib import Path

from pmae import Config
from pmae.config import FinetuneConfig
from pmae.results.records import read_record
from pmae.results.summary import summary
from pmae_experiments.diagnostics import Diagnostics
from pmae_experiments.front import other_leads
from pmae_experiments.scaling import of_comparison
from pmae_experiments.store import Source, Store

RESULTS = Path(__file__).parents[2] / "data/results"


def test_no_committed_record_is_orphaned(tmp_path):
    store, neutral = Store(RESULTS, tmp_path), Config(preset="paper").as_dict()
    records = {path: read_record(path) for path in sorted(RESULTS.glob("*/*.json"))}
    configs = {path: Config(**neutral | record["config"]) for path, record in records.items()}
    manifest = store.manifest().items()
    sources = {e["fingerprint"]: Source(name.partition("@")[0], **e) for name, e in manifest}
    firsts = {f"{p.parent.name}-{r['keys']['training']}": configs[p] for p, r in records.items()}
    orphans = []
    for path, record in records.items():
        config, tuned = configs[path], record["scores"].get("finetune")
        source = sources[record["data"]["fingerprint"]]
        recipe = FinetuneConfig(**tuned["recipe"]) if tuned else None
        after = firsts[config.init_from] if config.init_from else None
        parts = tuple(name for name in record.get("exam", ()) if name != "split")
        exams = [Diagnostics(parts, pictures) for pictures in (False, True)] if parts else [None]
        keys = [source.keys(config, recipe, after, exam) for exam in exams]
        if record["keys"] not in keys or RESULTS / store.place_of(record) != path:
            orphans.append(path.name)
        assert path.parent.name == config.dataset
        scores = record["scores"]
        assert (f"{scores['linear']['val']:.1f}" if scores else "no labels") in summary(record)
    assert records and not orphans


def test_the_front_page_finds_the_pixel_target_and_mae_at_one_scale(tmp_path):
    runs = of_comparison(Store(RESULTS, tmp_path), "The pixel target")
    assert set(runs.method) == {"MAE", "PMAE"} and set(runs.comparison) == {"4×192, 30 epochs"}


def test_the_front_page_finds_the_leads_with_adamw_and_with_the_pixel_target(tmp_path):
    adamw, pixels = other_leads(Store(RESULTS, tmp_path))
    assert "AdamW" in adamw and "pixel target" in pixels
    assert adamw.startswith("At 4×192, 30 epochs") and pixels.startswith("At 4×192, 30 epochs")
    assert adamw.split(" is ")[1] != pixels.split(" is ")[1]
