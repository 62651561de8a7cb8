"""`RUN/report.html`: one page that needs no other file and no network."""

import base64
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import torch
from matplotlib.figure import Figure

from pmae.data import ImageSet
from pmae.data.describing import describe
from pmae.data.preprocessing import Subset
from pmae.outputs import COPIES, writing
from pmae.results import examples, plots, summary
from pmae.results.pictures import read_pictures
from pmae.results.plots.images import map_points, reconstruction_caption
from pmae.results.plots.records import label_curve
from pmae.results.plots.style import PANEL_WIDTH
from pmae.results.records import read_record
from pmae.results.run import Run
from pmae.scoring.features import extract_features
from pmae.scoring.scores import SHOWN_IMAGES

MAPPED_IMAGES = 1000
MOST_CLASSES_IN_A_MATRIX = 12  # more could not be read on a phone


class Section(NamedTuple):
    title: str
    text: str
    figure: Figure | None = None
    cards: tuple[examples.Card, ...] = ()
    table: list[list[str]] | None = None
    link: str = ""  # a file with all of what the section shows some of
    places: tuple[tuple[int, int], ...] = ()  # each card's column and row, on a map

    @property
    def source(self) -> str:
        """The figure, narrow enough for its text to be read on a phone."""
        assert self.figure
        self.figure.set_size_inches(PANEL_WIDTH, min(self.figure.get_figheight(), 4.6))
        encoded = base64.b64encode(plots.render(self.figure, "svg")).decode()
        return f"data:image/svg+xml;base64,{encoded}"


def _score_sections(record: summary.Record, data: ImageSet, predictions: Path) -> list[Section]:
    split, sections = record["reported"]["split"], []
    if rows := summary.class_table(record):
        text = "The share of its images that the linear probe finds, beside the best baseline."
        sections.append(Section("Each class", text, table=rows))
    cards, count = examples.mistakes(data, predictions, split)
    if cards:
        text = (
            f"The probe was wrong on {count:,} of the {record['reported']['images']:,} {split} "
            f"images. It was surest of these {len(cards)}, so check their labels."
        )
        sections.append(
            Section("The most confident mistakes", text, cards=cards, link="predictions")
        )
    if record["confusion"] is None:
        rows = [["Label", "AUC, %"]]
        aucs = zip(data.classes, record["scores"]["linear"]["auc_by_label"][split], strict=True)
        rows += [[name, "n/a" if auc is None else f"{auc:.1f}"] for name, auc in aucs]
        sections.append(Section("Each label", f"On {split}. 50 is chance.", table=rows))
    elif len(data.classes) <= MOST_CLASSES_IN_A_MATRIX:
        text = f"The linear probe's answers on {split}. Those off the diagonal are mistakes."
        sections.append(Section("Confusion matrix", text, plots.confusion_matrix(record, True)))
    if record.get("label_curve"):
        text = (
            "The same probe with only a few labelled images of each class, as the mean of several "
            "draws. Where a line is still rising, more labels will help."
        )
        sections.append(Section("How many labels it takes", text, label_curve(record)))
    return sections


def _data_sections(data: ImageSet, features: torch.Tensor) -> list[Section]:
    rows, sections = data.splits["train"][: len(features)], []
    mapped = min(len(rows), MAPPED_IMAGES)
    if cards := examples.copies(data):
        text = (
            "Some held-out images, each beside its copy in an earlier split. They are not scored."
        )
        sections.append(Section("Copies across splits", text, cards=cards, link="copies"))
    text = (
        f"Each row has a query, in a frame, and then the closest vectors among {len(rows):,} "
        "training images. They should be alike in ways that matter to you, and not only in "
        "lighting or background."
    )
    sections.append(
        Section("Nearest neighbours", text, cards=examples.neighbours(data, rows, features))
    )
    rows, features, title = rows[:mapped], features[:mapped], "Map of the embeddings"
    text = (
        f"{mapped:,} training images, placed so that similar vectors lie close together. The "
        "distances between groups mean little."
    )
    if data.labels is not None and not data.multilabel:
        return [*sections, Section(title, text, plots.embedding_map(data, rows, features, True))]
    cards, places = examples.mosaic(data, rows, map_points(features)[0])
    text += " Each tile shows one image of its part of the map. Point at it for its name."
    return [*sections, Section(title, text, cards=cards, places=places)]


def _method_sections(run: Run) -> list[Section]:
    record, sections = run.result, []
    if run.pictures_path.exists():
        cards = examples.reconstructions(read_pictures(run.pictures_path))
        sections.append(Section("Reconstructions", reconstruction_caption(record), cards=cards))
    return [
        *sections,
        Section(
            "Training loss",
            "How far the model is from restoring what was hidden. If this is still falling at the "
            "end, more epochs are likely to help.",
            plots.loss_curve(record),
        ),
        Section("Hidden share", "How much of an image the masks hid.", plots.hidden_share(record)),
    ]


def write_report(
    run: Run,
    data: ImageSet,
    device: torch.device,
    evaluation: Path | None = None,
    vectors: torch.Tensor | None = None,
    pages: Sequence[Path] = (),
) -> None:
    """Draw the report of the finished `run` on `data`, or that of an `evaluation` at `pages`."""
    record = read_record(evaluation) if evaluation else run.result
    copies = evaluation.with_suffix(f".{COPIES}") if evaluation else run.folder / COPIES
    predictions = evaluation.with_suffix(".csv") if evaluation else run.predictions_path
    used = data.limited(record["config"]["limit"])
    sections = _score_sections(record, used, predictions) if record["scores"] else []
    if vectors is None:  # scoring has them
        sample = Subset(used, used.splits["train"][:SHOWN_IMAGES], run.preprocessing, device)
        vectors = extract_features(run.encoder(), sample)[summary.token_pooling(record)]
    sections += _data_sections(used, vectors)
    template = files("pmae.results").joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    parts = {"record": record, "summary": summary, "notes": describe(data), "sections": sections}
    parts["method"] = [] if run.probed else _method_sections(run)
    for path in pages or [run.report_path]:
        linked = {"predictions": predictions, "copies": copies}
        links = {
            n: Path(os.path.relpath(file, path.parent)).as_posix() for n, file in linked.items()
        }
        with writing(run.folder, [path.relative_to(run.folder).as_posix()], "report") as (scratch,):
            scratch.write_bytes(page.render(**parts, links=links).encode(errors="replace"))
