"""The ways from the site to the code: an archive, and the repository where the build knows it."""

import os
import zipfile
from html import escape
from pathlib import Path

from docutils import nodes
from pmae_notebooks import top
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

ARCHIVE = "pmae.zip"
# By kind, so that a reader's own data in the checkout is never published with the site.
SOURCES = (
    *("README.md", "CHANGELOG.md", "LICENSE", "CITATION.cff"),
    *("Makefile", "pyproject.toml", "constraints.txt", ".ci/run", ".gitignore"),
    *("_config.yml", "_toc.yml", "environment.yml", "pmae/py.typed", "pmae/**/*.html"),
    *("notebooks/pmae_experiments/py.typed", "data/encoders/**/*"),
    *(
        "pmae/**/*.py",
        "notebooks/**/*.py",
        "notebooks/*.ipynb",
        "tests/**/*.py",
        "tests/stored/**/*",
    ),
    *("book/*.*", "book/manual/*.md", "book/_ext/*.py", "book/_static/*"),
    *("data/published*.csv", "data/*.json", "data/benchmarks/*.json", "data/results/**/*"),
)


def write_archive(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.name != "html":
        return
    paths = sorted(
        {path for pattern in SOURCES for path in top(app).glob(pattern) if path.is_file()}
    )
    with zipfile.ZipFile(
        Path(app.outdir, ARCHIVE), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for path in paths:
            archive.write(path, "pmae" / path.relative_to(top(app)))


def repository() -> str | None:
    parts = [os.environ.get(name, "") for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY")]
    return os.environ.get("PMAE_REPOSITORY") or ("/".join(parts) if all(parts) else None)


class SourceLinks(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        archive = "../" * self.env.docname.count("/") + ARCHIVE
        text = f'Download and unpack <a href="{archive}">{ARCHIVE}</a>'
        if self.env.app.builder.name != "html":  # a PDF has no files beside it to link to
            text = f"Download and unpack {ARCHIVE} from this page of the book's site"
        if address := repository():
            text += f', or clone <a href="{escape(address)}">{escape(address)}</a>'
        text += ". It has the code, this book and its records."
        return [nodes.raw("", f"<p>{text}</p>", format="html")]
