"""What the chapters show of their `Results`: tables, and figures with links to their records."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote

from matplotlib.figure import Figure

from pmae.results.records import Record
from pmae_experiments.design import Arm
from pmae_experiments.display import Text, command, links, panel, paragraph, show, table
from pmae_experiments.edge_map import edge_record
from pmae_experiments.plots import components as plots
from pmae_experiments.results import Results
from pmae_experiments.store import Store, place
from pmae_experiments.study import Study
from pmae_experiments.tables import components as tables
from pmae_experiments.tables.claims import Tests, verdicts_table


def sources(notebook: str, records: Mapping[str, Record], store: Store | None = None) -> Text:
    """These paths hold in a checkout, and the book copies the files to the same places."""
    targets = {}
    for text, record in records.items():
        path = place(record["data"]["name"], record["keys"])
        path = store.place_of(record) if store and "edges" not in record["keys"] else path
        if "edges" in record["keys"]:
            path = path.parent / "edges" / path.name
        targets[text] = f"../data/results/{quote(path.as_posix())}"
    own = {f"notebooks/{notebook}.ipynb": f"../notebooks/{notebook}.ipynb"}
    summary = f"The notebook and {len(targets)} records" if targets else "The notebook"
    return links(f"{summary} behind this", own | targets)


def _finals(study: Study, arms: Iterable[Arm]) -> dict[str, Record]:
    runs = ((arm, record) for arm in arms for record in study.finals(arm))
    return {f"{study.name}: {arm.title}, seed {r['config']['seed']}": r for arm, r in runs}


def _plotted(study: Study, draw: Callable[[Study], Figure]) -> dict[str, Record]:
    """The records in a figure, under the names that it gives them."""
    if draw not in (plots.by_ratio, plots.really_hidden):
        return _finals(study, study.arms)
    whole, swept = draw is plots.by_ratio, study.experiment.swept
    return {
        f"{study.name}: {arm.method} at {ratio:g}, seed {record['config']['seed']}": record
        for arm in (arm for arm in swept if whole or not study.experiment.hides_patches(arm))
        for ratio, records in study.sweep(arm, every_seed=whole).items()
        for record in records
    } | _finals(study, (arm for arm in study.arms if whole and arm.ratio_of))


def figure(results: Results, draw: Callable[[Study], Figure], description: str) -> None:
    """A panel for each data set."""
    panels = [panel(draw(study), f"{description}: {study.name}") for study in results.studies]
    records = {k: r for study in results.studies for k, r in _plotted(study, draw).items()}
    if draw is not plots.really_hidden:
        records |= {f"{s.name}: Edge map": edge_record(s.store, s.first) for s in results.studies}
    show(*panels, sources(results.name, records, results.store))


def comparison(results: Results) -> None:
    """Each arm's linear probe, beside the baselines and the published figure."""
    figure(results, lambda s: plots.comparison(s, results.published), "Each method's linear probe")


def scores(results: Results) -> None:
    """Each arm by each probe."""
    for study in results.studies:
        rows = tables.results_table(study, results.published)
        show(table(rows), paragraph(tables.caption(study, results.published)))
        if study.left_out:
            fill = f"PMAE_PUBLISH=1 python notebooks/{results.name}.py dataset={study.name}"
            show(paragraph("This trains the rows that we have not run:"), command(fill))


def tuning(results: Results, *arms: Arm) -> None:
    """Each candidate of these arms, on validation."""
    if studies := [study for study in results.studies if study.source.labelled]:
        show(*(table(tables.tuning_table(studies, arm)) for arm in arms))


def pictures(results: Results, ratio: float, *arms: Arm) -> None:
    """What each arm's basis hides, with the γ chosen on the first data set that ran it."""
    from pmae_experiments.plots.method import what_each_hides  # late: it loads scikit-learn

    bases = {}
    for arm in arms:
        study = next(study for study in results.studies if arm in study.arms)
        config = study.finals(arm)[0]["config"]
        title = "PCA" if config["masking"] == "pca" else textwrap.fill(arm.title, 10)
        if arm.tunes == "gamma":
            title += f"\nγ × {config['gamma']:g}"
        bases[title] = config["masking"], config["gamma"]
    description = "A photograph's visible and hidden parts in each basis"
    show(panel(what_each_hides(bases, float(ratio)), description), sources(results.name, {}))


def ratios(results: Results) -> None:
    """Our best ratios beside the authors'."""
    show(table(tables.ratios_table(results.studies, results.published)))


def _tests(*results: Results) -> Tests:
    tests = []
    for one in results:
        if studies := [study for study in one.studies if study.judged]:
            tests += [(claim, studies) for claim in one.claims]
    return tests


def verdicts(*results: Results, ours_too: bool = True) -> Text:
    """The claims of these experiments, each on each data set."""
    if not (tests := _tests(*results)):
        return paragraph("The claims are about probes, so without labels there is no verdict.")
    return table(verdicts_table(tests, results[0].published, ours_too))


def not_run(results: Results) -> None:
    """The paper's own figures, in the cells that these results do not fill."""
    show(table(tables.not_run_table(results.studies, results.published)))
