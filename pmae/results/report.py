"""`RUN/report.html`: one page that needs no other file and no network."""

import base64
from importlib.resources import files
from typing import NamedTuple

import jinja2
import torch
from matplotlib.figure import Figure

from pmae.data import ImageSet
from pmae.data.describing import describe
from pmae.data.preprocessing import Subset
from pmae.outputs import write
from pmae.results import plots, summary
from pmae.results.pictures import read_pictures
from pmae.results.plots.images import reconstruction_caption
from pmae.results.run import Run
from pmae.scoring.features import extract_features

SEARCHED_IMAGES = 2000
MAPPED_IMAGES = 1000


class Section(NamedTuple):
    title: str
    text: str
    figure: Figure

    @property
    def source(self) -> str:
        encoded = base64.b64encode(plots.render(self.figure, "svg")).decode()
        return f"data:image/svg+xml;base64,{encoded}"


def _score_sections(record: summary.Record) -> list[Section]:
    if not record["scores"]:
        return []
    split = record["reported"]["split"]
    if record["confusion"] is None:
        title, text = "Each label", f"The linear probe's AUC for each label, on {split}."
    else:
        title = "Confusion matrix"
        text = f"The linear probe's answers on {split}. Those off the diagonal are mistakes."
    probes = (
        "A probe is a small classifier on the frozen encoder's vectors. Pre-training has helped if "
        "the linear probe passes the dotted line: the same classifier on an untrained encoder or "
        "on the pixels, or always naming the largest class."
    )
    answers = Section(title, text, plots.confusion_matrix(record))
    if not record["baselines"]:
        return [answers]
    return [Section("Probes and baselines", probes, plots.scores(record)), answers]


def _reconstructions(run: Run) -> list[Section]:
    if not run.pictures_path.exists():
        return []
    figure = plots.reconstructions(read_pictures(run.pictures_path))
    return [Section("Reconstructions", reconstruction_caption(run.result), figure)]


def write_report(run: Run, data: ImageSet, device: torch.device) -> None:
    """Draw the report of the finished `run`, whose data is `data`."""
    record = run.result
    rows = data.limited(run.config.limit).splits["train"][:SEARCHED_IMAGES]
    sample = Subset(data, rows, run.preprocessing, device)
    features = extract_features(run.encoder(), sample)[record["pooling"]]
    mapped = min(len(rows), MAPPED_IMAGES)
    sections = [
        *_score_sections(record),
        Section(
            "Map of the embeddings",
            f"{mapped:,} training images, placed so that similar vectors lie close together. The "
            "encoder never saw a label. The distances between groups mean little.",
            plots.embedding_map(data, rows[:mapped], features[:mapped]),
        ),
        Section(
            "Nearest neighbours",
            f"Each column has an image, and those with the closest vectors among {len(rows):,} "
            "training images. They should be alike in ways that matter to you, and not only in "
            "lighting or background.",
            plots.neighbours(data, rows, features),
        ),
        *_reconstructions(run),
        Section(
            "Training loss",
            "How far the model is from restoring what was hidden. If this is still falling at the "
            "end, more epochs are likely to help.",
            plots.loss_curve(record),
        ),
        Section("Hidden share", "How much of an image the masks hid.", plots.hidden_share(record)),
    ]
    template = files("pmae.results").joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        record=record,
        verdict=summary.verdict(record),
        warnings=summary.warnings(record),
        table=summary.score_table(record) if record["scores"] else None,
        pooling=summary.POOLING_NAMES[record["pooling"]],
        notes=describe(data),
        sections=sections,
    )
    write(run.report_path, page.encode(errors="replace"), "report")
