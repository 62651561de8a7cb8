"""`evaluate`: probe a finished run's encoder, on its own data or on another set."""

from typing import Any

import torch

from pmae.config import Config, names_of_role
from pmae.console import say
from pmae.data import ImageSet
from pmae.data.describing import describe
from pmae.data.groups import refuse_unused_columns
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError
from pmae.outputs import check, state
from pmae.results.predictions import read_classifiers, write_scored
from pmae.results.records import Record, environment, evaluation_key, write_record
from pmae.results.run import PathLike, Run, file_stem, read_snapshots, require_snapshots
from pmae.scoring.public import load_public
from pmae.scoring.scores import Scored, fit_and_score, why_no_probes

OF_TRAINING = (
    *("history", "loss_curve", "hidden_share", "images_seen", "training_seconds"),
    *("images_per_second", "objective", "environment", "encoder", "weights"),
)


def _as_scored_before(run: Run, config: Config, data: ImageSet) -> Scored | None:
    """The run's own scores and classifiers, if they are the very ones that are asked for."""
    result, key = run.result, evaluation_key(config, data.fingerprint)
    same = (result["keys"]["evaluation"], result["data"]) == (key, data.describe())
    if not (same and run.classifier_path.exists() and "copies_left_out" in result["checks"]):
        return None
    others = "format_version", "keys", "config", "data"
    entries = {name: value for name, value in result.items() if name not in others}
    return Scored(entries, read_classifiers(run.classifier_path))


def scored_record(
    run: Run, config: Config, data: ImageSet, reuse: bool = False
) -> tuple[Record, Scored]:
    """The run's record, with the data and the scores of this evaluation in place of its own."""
    result, device = run.result, pick_device(config.device)
    if not (scored := reuse and _as_scored_before(run, config, data)):
        encoder, steps = run.encoder(), run.checkpoint.header["steps"]
        earlier = read_snapshots(run, steps, encoder) if config.curve else []
        scored = fit_and_score(encoder, config, data, run.preprocessing, device, earlier)
    given = set(names_of_role("data", "evaluation", "runtime"))
    anew = sorted(given & result["config"].keys() if run.probed else given)
    record = {
        "keys": result["keys"] | {"evaluation": evaluation_key(config, data.fingerprint)},
        "config": result["config"] | {name: getattr(config, name) for name in anew},
        "data": data.describe(),
        "pretrained_on": result["data"],
        **scored.entries,
        **{name: result[name] for name in OF_TRAINING if name in result},
        "evaluation_environment": environment(device, torch.float32),
    }
    return run.marked(record), scored


def labelled_data(run: Run, config: Config) -> ImageSet:
    """`config`'s data as the finished `run` reads it, if a classifier can be scored on it."""
    trained_on, made = run.result["data"]["name"], "probed" if run.probed else "pre-trained"
    if config.compare:  # these two may refuse, and so come before any reading
        load_public(config.compare, config.compare_size)
    if config.curve:
        require_snapshots(run, run.checkpoint.header["steps"])
    refuse_unused_columns(data := run.read(config))
    if reason := why_no_probes(data.limited(config.limit)):
        raise PmaeError(
            f"Cannot score {data.name}: {reason}. Give --dataset with class folders, or --labels."
        )
    say(f"Scoring on {data.name} the encoder that was {made} on {trained_on}.", *describe(data))
    return data


@default_modes()
def evaluate(run: PathLike, dataset: PathLike | None = None, **settings: Any) -> Record:
    """Fit the probes and the baselines, and return the record that `RUN/evaluations` keeps.

    `settings` are the fields of `Config` that concern reading, scoring and the device. Test is
    scored unless `score_test` is false. The run's own `result.json` is never changed.
    """
    run = Run(run)
    config = run.configure(dataset, **settings)
    data = labelled_data(run, config)
    key = evaluation_key(config, data.fingerprint)
    check(path := run.evaluations_folder / f"{file_stem(data.name, key)}.json", "record")
    with run.in_use(path.stem):
        record, scored = scored_record(run, config, data)
        stamp = run.stamp(config, data)
        write_scored(scored, data, run.folder, f"evaluations/{path.stem}", stamp)
        record = write_record(path, record, run.folder)
        say(f"Wrote {path}.")
        pages = [path.with_suffix(".html")]
        relabelled = stamp["own"] and record["data"] != run.result["data"]
        if relabelled and state(run.report_path, "report") == "ours":
            pages.append(run.report_path)  # which would still show the earlier labels, or none
        from pmae.results.report import write_report

        write_report(run, data, pick_device(config.device), path, scored.vectors, pages)
        say(f"Report: {pages[-1]}")
    return record
