import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jupytext
import nbformat
import pandas as pd
import papermill
import pytest

from pmae import PmaeError
from pmae.settings import as_list
from pmae_experiments.display import paragraph, table
from pmae_experiments.notebook import Parameters

TOP = Path(__file__).parents[2]


@pytest.mark.parametrize("script", sorted(TOP.glob("notebooks/*.py")), ids=lambda path: path.stem)
def test_each_notebook_agrees_with_its_script_and_has_no_output(script):
    def cells(notebook):
        return [(c.cell_type, c.source, c.metadata.get("tags")) for c in notebook.cells]

    notebook = nbformat.read(script.with_suffix(".ipynb"), 4)
    assert cells(notebook) == cells(jupytext.read(script)), "run 'make notebooks'"
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") for cell in notebook.cells)


def configs(**injected):
    namespace = {"an_import": json}
    namespace["parameters"] = Parameters(namespace, own=["out"])
    namespace |= {"preset": "smoke", "epochs": None, "out": None, "_i3": ""} | injected
    return namespace["parameters"].configs()


@pytest.mark.parametrize("seeds", ["[0, 12]", "0,12", "0 12", [0, 12], (0, 12, 0)])
def test_parameters_are_parsed_as_meant(seeds):
    found = configs(seeds=seeds, lr="1e-3", flip="false")
    assert [(c.seed, c.lr, c.flip) for c in found] == [(0, 0.001, False), (12, 0.001, False)]


def test_one_value_is_a_list_of_one():
    assert as_list(12) == [12] and as_list("scenes") == ["scenes"] and as_list("12") == ["12"]
    assert as_list("['a b.npz', cifar10]") == ["a b.npz", "cifar10"]


@pytest.mark.parametrize(
    ("injected", "words"),
    [
        ({"epocs": 1}, "Did you mean 'epochs'"),
        ({"ratio": 20}, "below 1"),
        ({"seeds": "[]"}, "list"),
    ],
)
def test_bad_parameters_name_what_is_valid(injected, words):
    with pytest.raises(PmaeError, match=words):
        configs(**injected)


def test_names_stay_text(monkeypatch):
    shown = [paragraph("<b>x</b>")]
    monkeypatch.setattr("builtins.display", shown.append, raising=False)
    table(pd.DataFrame({"dataset": ["<b>x</b>"]}))
    assert [("&lt;b&gt;x" in one.data, "mathjax_ignore" in one.data) for one in shown] == 2 * [
        (True, True)
    ]


def test_the_setting_compare_does_not_replace_the_function():
    namespace = {"compare": len}
    parameters = namespace["parameters"] = Parameters(namespace)
    assert parameters.configs()[0].compare is None
    namespace["compare"] = "resnet18"
    assert [parameters.configs()[0].compare for _ in range(2)] == ["resnet18"] * 2
    assert namespace["compare"] is len


def test_papermill_from_another_folder(npz, tmp_path):
    shutil.copy(npz, tmp_path / "mine.npz")
    given = {
        "dataset": "mine.npz",
        "preset": "smoke",
        "epochs": "1",
        "out": "run",
        "seeds": "[0, 1]",
    }
    flags = [
        word for item in (given | {"lr": "1e-3", "flip": "false"}).items() for word in ("-p", *item)
    ]
    command = [sys.executable, "-m", "papermill", TOP / "notebooks/pretrain.ipynb", "out.ipynb"]
    subprocess.run([*command, *flags], cwd=tmp_path, check=True)
    config = json.loads((tmp_path / "run/seed-1/result.json").read_text())["config"]
    assert (config["seed"], config["epochs"], config["lr"], config["flip"]) == (1, 1, 0.001, False)
    outputs = [
        o
        for cell in nbformat.read(tmp_path / "out.ipynb", 4).cells
        for o in cell.get("outputs", ())
    ]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 6


def test_papermill_fails_on_a_misspelt_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'epochs'"):
        papermill.execute_notebook(
            TOP / "notebooks/pretrain.ipynb", tmp_path / "out.ipynb", {"epocs": 1}
        )


def test_the_build_shows_changed_results_and_fails_on_missing_ones(tmp_path):
    """A two-page book with the real configuration and extension."""
    shutil.copytree(
        TOP / "book", tmp_path / "book", ignore=shutil.ignore_patterns("*.md", "notebooks")
    )
    shutil.copy(TOP / "_config.yml", tmp_path)
    (tmp_path / "_toc.yml").write_text(
        "format: jb-book\nroot: index\nchapters:\n- file: notebooks/one\n"
    )
    (tmp_path / "book/index.md").write_text(
        "# Front\nScore {glue:text}`notebooks/one.ipynb::score:d`. [Left out](other.md).\n"
    )
    (tmp_path / "book/other.md").write_text("# Not in the contents\n")
    (tmp_path / "notebooks").mkdir()
    code = "import json, myst_nb\nmyst_nb.glue(*json.load(open('result.json')).popitem())"
    cells = [nbformat.v4.new_markdown_cell("# One"), nbformat.v4.new_code_cell(code)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}),
        tmp_path / "notebooks/one.ipynb",
    )

    def build(result):
        (tmp_path / "result.json").write_text(result)
        command = [Path(sys.executable).with_name("jupyter-book"), "build", "book/"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    for score in (111, 222):
        status, output = build(json.dumps({"score": score}))
        assert status == 0, output
        assert f"Score {score}. Left out." in re.sub(
            "<.*?>", "", (tmp_path / "_build/html/index.html").read_text()
        )
    status, output = build('{"other": 1}')
    assert status != 0 and "'score'" in output
    status, output = build("makes the cell raise")
    assert status != 0 and "JSONDecodeError" in output


def test_every_package_is_installed():
    listed = tomllib.loads((TOP / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    roots = {TOP: "pmae", TOP / "notebooks": "pmae_experiments"}
    files = [p.relative_to(top) for top, name in roots.items() for p in top.glob(f"{name}/**/*.py")]
    assert {".".join(path.parent.parts) for path in files} <= set(listed)


def test_papermills_own_flags_and_types(tmp_path, monkeypatch):
    cells = ["epochs = None  # the preset's", "# Parameters\ncomponents = None\nepochs = None\n"]
    namespace = {"In": cells}
    namespace["parameters"] = Parameters(namespace)
    namespace |= {"preset": "smoke", "components": None, "epochs": None, "PAPERMILL_INPUT_PATH": ""}
    (config,) = namespace["parameters"].configs()
    assert (config.components, config.epochs) == (None, 2)
    monkeypatch.chdir(tmp_path)
    for name in ("007", "2024"):
        Path(name).mkdir()
    assert configs(dataset=2024)[0].dataset == "2024"
    with pytest.raises(PmaeError, match="with -r"):
        configs(dataset=7)
