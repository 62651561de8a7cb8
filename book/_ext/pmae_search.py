"""Gives the search page its excerpts. It would fetch each page, which a file cannot do."""

import json
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from sphinx.application import Sphinx

SCRIPT = """const pages = %s;
window.fetch = async (url) => new Response(pages[url.replace(/^\\.\\//, "")] ?? "");
"""


def add_excerpts(app: Sphinx, page: str, *_: Any) -> None:
    if page == "search":
        app.add_js_file("excerpts.js")


def write_excerpts(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.name != "html":
        return
    pages = {}
    for name in (f"{page}.html" for page in sorted(app.env.found_docs)):
        page = BeautifulSoup(Path(app.outdir, name).read_bytes(), "html.parser")
        for part in page.select("img, svg, table, details, .cell_input, .headerlink"):
            part.decompose()
        pages[name] = f'<div role="main">{page.article}</div>'
    Path(app.outdir, "_static", "excerpts.js").write_text(SCRIPT % json.dumps(pages))
