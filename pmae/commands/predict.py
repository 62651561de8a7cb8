"""`predict`: classify new images with a classifier that a run has scored."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pmae.checkpoint import Checkpoint
from pmae.commands.evaluate import evaluate
from pmae.commands.finetune import CHECKPOINT, POOLING, why_stale
from pmae.console import counted, say, warn
from pmae.data.preprocessing import Subset
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError, plural, some, unknown
from pmae.model import Encoder
from pmae.outputs import CLASSIFIER, check, write
from pmae.results.predictions import answers, as_csv, read_classifiers
from pmae.results.run import PathLike, Run
from pmae.scoring.classifier import FALSE_ALARMS
from pmae.scoring.features import appearance, edge_features, extract_features
from pmae.scoring.public import public_features

COLUMNS = ("path", "prediction", "confidence", "unfamiliar")
IMAGES_AT_ONCE = 512  # a folder's features may be larger than memory
# Each kind of classifier, and the command that makes one.
MADE_BY = {
    "linear": "evaluate {} --dataset LABELLED_IMAGES",
    "finetuned": "finetune {}",
    "public": "evaluate {} --compare TIMM_NAME",
    "joined": "evaluate {} --compare TIMM_NAME",
}


def _find(run: Run, kind: str, source: PathLike | None) -> Path:
    """The file with that kind of classifier: the run's own, or else the only other one."""
    stored = [
        *run.evaluations_folder.glob(f"*.{CLASSIFIER}"),
        *run.finetune_folder.glob(f"*/{CLASSIFIER}"),
    ]
    names = {
        path.parent.name
        if path.name == CLASSIFIER
        else path.name.removesuffix(f".{CLASSIFIER}"): path
        for path in sorted(stored)
        if kind in read_classifiers(path).heads
    }
    if source is not None:
        if (name := Path(source).name.removesuffix(".json")) not in names:
            raise unknown(f"source of a {kind} classifier", name, names)
        return names[name]
    if run.classifier_path.exists() and kind in read_classifiers(run.classifier_path).heads:
        return run.classifier_path
    if len(names) > 1:
        raise PmaeError(
            f"{run.folder} has several of those: {some([*names])}. Pick one with --source."
        )
    if not names:
        command = "evaluate {}" if kind == "linear" and run.result["scores"] else MADE_BY[kind]
        raise PmaeError(
            f"{run.folder} has no {kind} classifier. Run: pmae {command.format(run.folder)}"
        )
    return next(iter(names.values()))


def _finetuned(run: Run, folder: Path, classes: int) -> Encoder:
    if stale := why_stale(folder):
        warn(stale)
    encoder = run.encoder()
    encoder.reset_classifier(classes)
    Checkpoint.read(folder / CHECKPOINT).load_weights(encoder, "best.")
    return encoder


@default_modes()
def predict(
    run: PathLike,
    dataset: PathLike,
    out: PathLike | None = None,
    classifier: str = "linear",
    source: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each image: its class, calibrated probabilities, and whether it is unfamiliar.

    `classifier` is `linear`, `finetuned`, `public` or `joined`. Where the run has several of that
    kind, `source` names an evaluation or a fine-tuning. The rows also go to the .csv file `out`.
    `settings` are `skip_bad`, `no_data` and `device`.
    """
    run, path = Run(run), None if out is None else Path(out).expanduser()
    if classifier not in MADE_BY:
        raise unknown("classifier", classifier, MADE_BY)
    if path and path.suffix.lower() != ".csv":
        raise PmaeError(f"out must end in .csv, which {path.name!r} does not.")
    if path:
        check(path, "predictions")
    unlabelled = dict.fromkeys(("labels", "group_column", "masks")) | {"layout": "flat"}
    config = run.configure(dataset, **{"no_data": run.config.no_data} | settings | unlabelled)
    if (
        run.result["scores"]
        and classifier == "linear"
        and not any(run.folder.rglob(f"*{CLASSIFIER}"))
    ):
        say("This run is from before runs kept their classifier, so it is fitted again.")
        evaluate(run, device=config.device)
    stored = read_classifiers(found := _find(run, classifier, source))
    about, data, device = stored.about, run.load(config), pick_device(config.device)
    say(f"Using the {classifier} classifier in {found}.", *data.notes)
    encoder, rows = run.encoder(), np.arange(len(data.images))
    tuned = classifier == "finetuned" and _finetuned(run, found.parent, len(about["classes"]))

    def classify(block: np.ndarray) -> tuple[Tensor, Tensor]:
        sample = Subset(data, block, run.preprocessing, device)
        frozen = extract_features(encoder, sample, None, [about["pooling"], "mean"])
        parts = [frozen[about["pooling"]]] if classifier in ("linear", "joined") else []
        if classifier in ("public", "joined"):
            parts += [public_features(about["compare"], about["compare_size"], data, block, device)]
        if tuned:
            parts.append(extract_features(tuned, sample)[POOLING])
        return (
            stored.heads[classifier].predict(torch.cat(parts, dim=1), about["multilabel"]),
            stored.familiar.flags(appearance(frozen["mean"], edge_features(sample))),
        )

    blocks = np.split(rows, range(IMAGES_AT_ONCE, len(rows), IMAGES_AT_ONCE))
    results = zip(*map(classify, counted("Classifying", blocks, "block")), strict=True)
    predicted, flags = map(torch.cat, results)
    unfamiliar = flags.numpy()
    names, confidence = answers(predicted, about["classes"], about["multilabel"])
    values = [*map(data.name_of, rows.tolist())], names, confidence, unfamiliar
    titles = [f"class {name}" if name in COLUMNS else name for name in about["classes"]]
    table = pd.DataFrame(
        dict(zip([*COLUMNS, *titles], [*values, *predicted.double().numpy().T], strict=True))
    )
    if path:
        write(path, as_csv([table.columns, *table.itertuples(index=False)]), "predictions")
    say(
        f"Classified {plural(len(table), 'image')}{f' into {path}' if path else ''}. Unlike the "
        f"training images, and so not to be trusted: {unfamiliar.sum():,} "
        f"({unfamiliar.mean():.0%}), where {FALSE_ALARMS:.0%} would be by chance."
    )
    return table
