"""Makes the bare `jupyter-book build book/` run the notebooks, and fail on any warning."""

import json
from typing import Any

from docutils import nodes
from pmae_notebooks import copy_records, run_notebooks, top, unlink_pages_left_out
from pmae_search import add_excerpts, write_excerpts
from pmae_source import SourceLinks, write_archive
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util.docutils import SphinxDirective

from pmae.results.summary import markdown_table


def use_top_level_contents(app: Sphinx, config: Config) -> None:
    config.external_toc_path = str(top(app) / "_toc.yml")


def every_page(app: Sphinx, env: BuildEnvironment, *changes: set[str]) -> list[str]:
    """A page that shows a glued value goes out of date without changing."""
    return sorted(env.found_docs)


def without_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Jupyter Book adds this launcher's script twice, which is an error. No page uses it."""
    scripts = context.get("script_files", [])
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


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
        machine = "{hardware}, {precision}, threads: {threads}".format(**record["environment"])
        return self.parse_text_to_nodes(f"{table}\n\nMeasured on {machine}.")


def setup(app: Sphinx) -> dict[str, bool]:
    app.warningiserror = True  # a missing glued value is only a warning, and a blank on the page
    app.connect("config-inited", use_top_level_contents, priority=100)
    app.connect("config-inited", run_notebooks, priority=110)
    app.connect("env-get-outdated", every_page)
    app.connect("source-read", unlink_pages_left_out)
    app.connect("html-page-context", add_excerpts)
    app.connect("build-finished", write_excerpts)
    app.connect("build-finished", copy_records)
    app.connect("build-finished", write_archive)
    app.connect("html-page-context", without_thebe, priority=900)
    app.add_directive("source-links", SourceLinks)
    app.add_directive("benchmark-table", BenchmarkTable)
    return {"parallel_read_safe": True}
