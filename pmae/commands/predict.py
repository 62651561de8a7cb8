"""`predict`: classify new images with a classifier that a run has scored."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pmae.commands.evaluate import evaluate
from pmae.console import counted, say
from pmae.data.preprocessing import Subset
from pmae.device import default_modes, pick_device
from pmae.errors import PmaeError, plural
from pmae.outputs import CLASSIFIER, check, write
from pmae.results.classifiers import choose
from pmae.results.predictions import answers, as_csv
from pmae.results.run import PathLike, Run
from pmae.scoring.classifier import FALSE_ALARMS
from pmae.scoring.features import appearance, edge_features, extract_features
from pmae.scoring.public import OUTPUT

COLUMNS = ("path", "prediction", "confidence", "unfamiliar")
IMAGES_AT_ONCE = 512  # a folder's features may be larger than memory


@default_modes()
def predict(
    run: PathLike,
    dataset: PathLike,
    out: PathLike | None = None,
    classifier: str | None = None,
    source: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each image: its class, calibrated probabilities, and whether it is unfamiliar.

    The classifier is the best on validation, of those for today's labels. `classifier` narrows that
    to `linear`, `finetuned`, `public` or `joined`, and `source` to one evaluation or fine-tuning.
    The rows also go to the .csv file `out`. `settings` are those of reading files, and `device`.
    """
    run, path = Run(run), None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() != ".csv":
        raise PmaeError(f"out must end in .csv, which {path.name!r} does not.")
    if path:
        check(path, "predictions")
    unlabelled = dict.fromkeys(("labels", "group_column", "masks")) | {"layout": "flat"}
    config = run.configure(
        dataset, **{"no_data": run.usable_config.no_data} | settings | unlabelled
    )
    if run.result["scores"] and not any(run.folder.rglob(f"*{CLASSIFIER}")):
        say("This run is from before runs kept their classifier, so it is fitted again.")
        evaluate(run, device=config.device)
    chosen, data = choose(run, classifier, source), run.load(config)
    stored, about, device = chosen.stored, chosen.stored.about, pick_device(config.device)
    say(f"Using the {chosen.kind} classifier in {chosen.path}.", *data.notes)
    encoder, rows = run.encoder(), np.arange(len(data.images))
    parts, usual = chosen.encoders(encoder), OUTPUT if run.probed else "mean"

    def classify(block: np.ndarray) -> tuple[Tensor, Tensor]:
        sample = Subset(data, block, run.preprocessing, device)
        frozen = extract_features(encoder, sample, None, [about["pooling"], usual])
        vectors = [
            (frozen if one is encoder else extract_features(one, sample))[pooling]
            for one, pooling in parts
        ]
        return (
            stored.heads[chosen.kind].predict(torch.cat(vectors, dim=1), about["multilabel"]),
            stored.familiar.flags(appearance(frozen[usual], edge_features(sample))),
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
