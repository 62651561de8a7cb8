"""`Chapter`: an experiment, run and then shown. Each of its notebooks is a few calls on one."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from matplotlib.figure import Figure

from pmae.config import Config
from pmae.display import Text, command, links, panel, paragraph, show, table
from pmae.notebook import project_data, project_store
from pmae.paper import tables
from pmae.paper.design import Arm
from pmae.paper.running import conduct
from pmae.paper.study import Study
from pmae.plots.bases import what_each_hides
from pmae.plots.paper import comparison
from pmae.published import Published
from pmae.records import Record
from pmae.store import place


def _describe(record: Record) -> str:
    config = record["config"]
    words = [record["data"]["name"], config["masking"], f"ratio {config['ratio']}"]
    words += [config["target"], f"per {config['mask_per']}"] * (config["masking"] != "patch")
    words += [f"γ × {config['gamma']:g}"] * config["masking"].startswith("kernel")
    if tuned := record["scores"].get("finetune"):
        words.append("trained from scratch" if tuned["recipe"]["from_scratch"] else "fine-tuned")
    return ", ".join([*words, f"seed {config['seed']}", record["reported"]["split"]])


def sources(notebook: str, records: Mapping[str, Record]) -> Text:
    """These paths hold in a checkout, and the book copies the files to the same places."""
    paths = {text: place(r["data"]["name"], r["keys"]).as_posix() for text, r in records.items()}
    targets = {text: f"../data/results/{quote(path)}" for text, path in paths.items()}
    own = {f"notebooks/{notebook}.ipynb": f"../notebooks/{notebook}.ipynb"}
    summary = f"The notebook and {len(targets)} records" if targets else "The notebook"
    return links(f"{summary} behind this figure", own | targets)


class Chapter:
    def __init__(self, name: str, configs: Sequence[Config], datasets: object = None) -> None:
        """Trains whatever has no record."""
        self.name, self.published = name, Published(project_data(""))
        self.studies = conduct(name, configs, datasets, project_store())

    def _sources(self, records: Sequence[Record]) -> Text:
        return sources(self.name, {_describe(record): record for record in records})

    def figure(self, draw: Callable[[Study], Figure], description: str) -> None:
        """A panel for each data set."""
        panels = (panel(draw(study), f"{description}: {study.name}") for study in self.studies)
        show(*panels, self._sources([r for study in self.studies for r in study.records()]))

    def comparison(self) -> None:
        self.figure(lambda study: comparison(study, self.published), "Each method's linear probe")

    def results(self) -> None:
        for study in self.studies:
            rows = tables.results_table(study, self.published)
            show(table(rows), paragraph(tables.caption(study, self.published)))
            if study.left_out:
                fill = f"PMAE_PUBLISH=1 python notebooks/{self.name}.py dataset={study.name}"
                show(paragraph("This trains the rows that we have not run:"), command(fill))

    def tuning(self, *arms: Arm) -> None:
        show(*(table(tables.tuning_table(self.studies, arm)) for arm in arms))

    def pictures(self, ratio: float, *arms: Arm) -> None:
        """What each arm's basis hides, with the γ chosen on the first data set that ran it."""
        bases = {}
        for arm in arms:
            study = next(study for study in self.studies if arm in study.arms)
            config = study.finals(arm)[0]["config"]
            title = "PCA" if config["masking"] == "pca" else textwrap.fill(arm.title, 10)
            title += f"\nγ × {config['gamma']:g}" * (arm.tunes == "gamma")
            bases[title] = config["masking"], config["gamma"]
        description = "A photograph's visible and hidden parts in each basis"
        show(panel(what_each_hides(bases, ratio), description), self._sources([]))

    def verdicts(self) -> None:
        show(table(tables.claims_table({self.name: self.studies}, self.published)))

    def not_run(self) -> None:
        show(table(tables.not_run_table(self.studies, self.published)))
