"""Builds a site of notebooks that papermill has run.

python -m pmae_experiments.site ratio.ipynb curves.ipynb --out my-book
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nbformat
import yaml

from pmae_experiments.paths import project_folder

MARK = ".pmae-site"
LINK = re.compile(r"\[([^\[\]]*)\]\(([\w./-]+\.(?:md|ipynb))(?:#[\w-]+)?\)")
CONFIG = {
    "author": "",
    "execute": {"execute_notebooks": "off", "stderr_output": "remove"},
    "parse": {"myst_enable_extensions": []},
    "sphinx": {"config": {"nb_render_markdown_format": "myst", "html_static_path": ["_static"]}},
}


def unlink(text: str, absent: Callable[[str], bool]) -> str:
    """`text` with its links to the pages that are `absent` as plain words."""
    return LINK.sub(lambda link: link[1] if absent(link[2]) else link[0], text)


def prepare(notebook: Any) -> None:
    """Name the folded cells. Give each its pictures' alt text, which MyST-NB takes from there."""
    for cell in notebook.cells:
        pictures = (o.get("metadata", {}).get("image/png", {}) for o in cell.get("outputs", ()))
        texts = [picture["alt"] for picture in pictures if "alt" in picture]
        name = "Parameters" if "parameters" in cell.metadata.get("tags", ()) else "Code"
        cell.metadata["mystnb"] = {"code_prompt_show": name, "code_prompt_hide": name}
        cell.metadata["mystnb"] |= {"image": {"alt": ". ".join(texts)}} if texts else {}


def _chapter(path: Path) -> str:
    try:
        notebook = nbformat.read(path, 4)
    except (OSError, ValueError, nbformat.ValidationError) as error:
        sys.exit(f"Cannot read {path} as a notebook: {error}")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    if not outputs or any(output.output_type == "error" for output in outputs):
        sys.exit(f"{path} has not run to its end. Give the notebook that papermill wrote.")
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [o for o in cell.outputs if "pmae-links" not in str(o.get("data"))]
    prepare(notebook)
    return unlink(nbformat.writes(notebook), lambda page: True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("pmae_experiments.site", description=__doc__.split("\n")[0])
    parser.add_argument("notebooks", nargs="+", type=Path, help="papermill's outputs, in order")
    parser.add_argument("--out", type=Path, required=True, help="a new folder, or an earlier site")
    parser.add_argument("--title", default="My experiments")
    given = parser.parse_args(argv)
    out = given.out.expanduser()
    if out.exists() and not (out / MARK).exists() and (out.is_file() or any(out.iterdir())):
        sys.exit(f"{out} holds other files. Choose a new folder.")
    with tempfile.TemporaryDirectory() as scratch:
        book, names = Path(scratch), [f"chapter-{n + 1}" for n in range(len(given.notebooks))]
        for name, path in zip(names, given.notebooks, strict=True):
            (book / f"{name}.ipynb").write_text(_chapter(path), "utf-8")
        title = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", given.title)  # it is text, not Markdown
        (book / "index.md").write_text(f"# {title}\n\n```{{tableofcontents}}\n```\n", "utf-8")
        contents = {"format": "jb-book", "root": "index", "chapters": [{"file": n} for n in names]}
        (book / "_toc.yml").write_text(yaml.safe_dump(contents))
        (book / "_config.yml").write_text(yaml.safe_dump(CONFIG | {"title": "pmae"}))
        (book / "_static").mkdir()
        for style in (project_folder() / "book" / "_static").glob("pmae.*"):
            shutil.copy(style, book / "_static")
        command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
        done = subprocess.run([*command, scratch], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        shutil.copytree(book / "_build" / "html", out, dirs_exist_ok=True)
    (out / MARK).touch()
    print(f"Wrote {out / 'index.html'}.")


if __name__ == "__main__":
    main()
