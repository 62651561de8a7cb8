"""`StagedChapter`: a notebook's experiments on object masking, run and then shown."""

import textwrap
from collections.abc import Callable, Mapping, Sequence

from pmae.config import Config
from pmae.display import Text, paragraph, picture, show, table
from pmae.notebook import project_data, project_store
from pmae.paper import tables as shared
from pmae.paper.chapter import sources
from pmae.paper.design import Arm
from pmae.paper.objects import tables
from pmae.paper.objects.claims import CLAIMS
from pmae.paper.objects.design import BY_RATIO, PMAE
from pmae.paper.objects.study import StagedStudy, open_staged
from pmae.paper.running import complete
from pmae.plots import objects as plots
from pmae.published import Published


class StagedChapter:
    """What needs `scenes` shows nothing where the notebook was given other data."""

    def __init__(self, name: str, configs: Sequence[Config], datasets: object = None) -> None:
        """Trains whatever has no record."""
        self.name, self.published = name, Published(project_data(""))
        self.studies = open_staged(name, configs, datasets, project_store())
        complete([study for group in self.studies.values() for study in group])

    def _sources(self, study: StagedStudy, arms: Sequence[Arm]) -> Text:
        records = {
            f"{study.name}, {arm.title}, seed {record['config']['seed']}": record
            for arm in arms
            for record in study.examined(arm)
        }
        return sources(self.name, records)

    def each(self, title: str, rows: Callable[[StagedStudy], shared.Rows]) -> None:
        """A table for each study of the experiment `title`."""
        show(*(table(rows(study)) for study in self.studies[title]))

    def say(self, title: str, text: Callable[[StagedStudy], str]) -> None:
        show(*(paragraph(text(study)) for study in self.studies[title]))

    def stages(self) -> None:
        for study in self.studies["two_stages"]:
            show(table(tables.stages_table(study)), paragraph(tables.caption(study)))

    def tuning(self, title: str, *arms: Arm) -> None:
        if studies := [study for study in self.studies[title] if study.labelled]:
            show(*(table(shared.tuning_table(studies, arm)) for arm in arms))

    def ablation(self, arms: Mapping[str, Arm]) -> None:
        self.each("ablations", lambda study: tables.ablation_table(study, arms))

    def ratios(self) -> None:
        for study in self.studies["ablations"]:
            description = "Accuracy with few labels, and right partners, by object ratio"
            figure = picture(plots.by_object_ratio(study), description)
            show(figure, self._sources(study, list(BY_RATIO.values())))

    def paintings(self, title: str, part: str, arms: Mapping[str, Arm] | None = None) -> None:
        """Those of the first seed, by default for every method that paints."""
        for study in self.studies[title]:
            shown = arms or {arm.title: arm for arm in study.arms if arm is not PMAE}
            found = {textwrap.fill(t, 12): study.paintings(arm, part) for t, arm in shown.items()}
            if all(found.values()):
                description = f"Masked images of {study.name}, and what each model paints in them"
                figure = picture(plots.paintings(found), description)
                show(figure, self._sources(study, list(shown.values())))

    def arithmetic(self) -> None:
        studies = [study for group in self.studies.values() for study in group]
        show(table(shared.arithmetic_table(studies)))

    def _judged(self) -> dict[str, list[StagedStudy]]:
        judged = {
            title: [study for study in group if study.labelled or title == "prompting"]
            for title, group in self.studies.items()
        }
        return {title: group for title, group in judged.items() if group}

    def verdicts(self, ours_too: bool = True) -> Text:
        if not (judged := self._judged()):
            return paragraph("The claims are about probes, so without labels there is no verdict.")
        return table(shared.claims_table(judged, self.published, ours_too, CLAIMS))

    def tally(self) -> Text:
        return paragraph(shared.tally(self._judged(), CLAIMS))

    def printed(self, *numbers: int) -> None:
        show(table(tables.published_table(self.published, [f"table {n}" for n in numbers])))
