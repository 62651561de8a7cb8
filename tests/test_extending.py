"""The manual's examples of a new basis and a new objective, as they are printed."""

import re
from pathlib import Path

import pytest

import pmae
from pmae import Config, PmaeError, maskings
from pmae.bases import PCA

MANUAL = Path(__file__).parents[1] / "book/manual/python.md"


@pytest.fixture(autouse=True)
def _unregistered(monkeypatch):
    for registry in (maskings.BASES, maskings.OBJECTIVES):
        monkeypatch.setattr(registry, "data", dict(registry.data))


@pytest.mark.report
@pytest.mark.parametrize("name", ["pixels", "rows"])
def test_the_manuals_example_trains(name, npz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (code,) = [example for example in examples if f'masking="{name}"' in example]
    exec(code.replace('"scenes"', repr(str(npz))), {})
    run = pmae.Run(f"runs/{name}")
    assert run.result["hidden_share"]["mean"] == pytest.approx(run.config.ratio, abs=0.06)
    assert run.report_path.exists()
    with pytest.raises(PmaeError, match="applies to patch or object masking"):
        Config(masking=name, gan_weight=1)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [("pca", PCA, "already"), ("My basis", PCA, "small letters"), ("mine", dict, "subclass")],
)
def test_what_cannot_be_registered_is_refused(name, kind, words):
    with pytest.raises(PmaeError, match=words):
        pmae.register_basis(name, kind)
