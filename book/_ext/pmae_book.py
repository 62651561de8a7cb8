"""Makes the bare `jupyter-book build book/` run the notebooks, and fail on any warning."""

import json

from docutils import nodes
from pmae_notebooks import copy_sources, run_notebooks, top
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util.docutils import SphinxDirective

import pmae
from pmae.config import FinetuneConfig, SegmentConfig
from pmae.presets import PRESETS
from pmae.results.summary import markdown_table
from pmae.settings import rules
from pmae_experiments.summaries import machine


def use_top_level_contents(app: Sphinx, config: Config) -> None:
    config.external_toc_path = str(top(app) / "_toc.yml")


def every_page(app: Sphinx, env: BuildEnvironment, *changes: set[str]) -> list[str]:
    """A page that shows a glued value goes out of date without changing."""
    return sorted(env.found_docs)


class SettingsTable(SphinxDirective):
    """The settings of a role or of a command, or how the presets differ, read from the code."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        def shown(value: object) -> str:
            return "unset" if value is None or value == "" else f"`{value}`"

        which = self.arguments[0]
        if which == "presets":
            configs = [pmae.Config(preset=name).as_dict() for name in PRESETS]
            names = [n for n in configs[0] if n != "preset" and len({c[n] for c in configs}) > 1]
            rows = [["Setting", *PRESETS]]
            rows += [[f"`{name}`", *(shown(config[name]) for config in configs)] for name in names]
        else:
            commands = {"finetune": FinetuneConfig(), "segment": SegmentConfig()}
            defaults = commands.get(which, pmae.Config())
            rows = [["Setting", "Default", "Meaning"]]
            for name, rule in rules(defaults).items():
                if which in (*commands, rule.role):
                    choices = f": {', '.join(map(shown, rule.choices))}" if rule.choices else ""
                    rows.append([f"`{name}`", shown(getattr(defaults, name)), rule.help + choices])
        return self.parse_text_to_nodes(markdown_table(rows))


class BenchmarkTable(SphinxDirective):
    """The measurements that a benchmark script recorded, and the machine that made them."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        path = top(self.env.app) / "data" / "benchmarks" / f"{self.arguments[0]}.json"
        record = json.loads(path.read_bytes())
        rows = [
            [value if isinstance(value, str) else f"{value:,}" for value in row.values()]
            for row in record["rows"]
        ]
        table = markdown_table([list(record["rows"][0]), *rows])
        return self.parse_text_to_nodes(f"{table}\n\nMeasured on: {machine(record)}.")


def setup(app: Sphinx) -> dict[str, bool]:
    app.warningiserror = True  # a missing glued value is only a warning, and a blank on the page
    app.connect("config-inited", use_top_level_contents, priority=100)
    app.connect("config-inited", run_notebooks, priority=110)
    app.connect("env-get-outdated", every_page)
    app.connect("build-finished", copy_sources)
    app.add_directive("settings-table", SettingsTable)
    app.add_directive("benchmark-table", BenchmarkTable)
    return {"parallel_read_safe": True}
