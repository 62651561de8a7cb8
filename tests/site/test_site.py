"""The built site in a real browser. `make test-site` names it in PMAE_SITE."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
import yaml

TOP = Path(__file__).parents[2]
PARTS = yaml.safe_load((TOP / "_toc.yml").read_text())["parts"]
PAGES = ["index", *(chapter["file"] for part in PARTS for chapter in part["chapters"])]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# What reaches past the screen or its box, unless that box says that it scrolls.
CUT = """() => [...document.querySelectorAll("article *")].filter(e => {
    const exempt = ".pmae-scrolls, svg, mjx-assistive-mml, .headerlink, .copybtn";
    const clips = getComputedStyle(e).overflowX != "visible" && e.clientWidth > 1;
    const hides = clips && e.scrollWidth > e.clientWidth + 2;
    const outside = e.getBoundingClientRect().right > innerWidth + 1;
    return e.checkVisibility() && !e.closest(exempt) && (outside || hides);
}).map(e => e.tagName + "." + e.className + " " + e.textContent.slice(0, 60))"""

pytestmark = pytest.mark.skipif(not os.environ.get("PMAE_SITE"), reason="PMAE_SITE is not set")


@pytest.fixture(scope="module")
def site():
    return Path(os.environ["PMAE_SITE"]).resolve()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install Chromium, or set CHROMIUM"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser, site):
    """Opens a page on a phone. Any error, and any request for more than a file, fails the test."""
    context, faults = browser.new_context(viewport={"width": 390, "height": 800}, offline=True), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

    def go(name, query=""):
        page.goto(f"{site.as_uri()}/{name}.html{query}")
        page.evaluate("async () => { await window.MathJax?.startup?.promise }")
        page.evaluate(
            "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        return page

    yield go
    context.close()
    assert not faults


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_on_a_phone(name, visit):
    page = visit(name)
    assert not page.evaluate(CUT)
    assert "An independent reproduction" in page.inner_text("footer.bd-footer-content")
    links = page.eval_on_selector_all("article a[href]", "links => links.map(a => a.href)")
    files = {unquote(urlsplit(link).path) for link in links if link.startswith("file:")}
    assert not [file for file in files if not Path(file).exists()]


def test_the_front_page_is_short_and_has_the_result(visit):
    text = visit("index").inner_text("article")
    assert len(text.split()) < 800 and re.search(r"MAE reaches \d\d\.\d%, where 50\.7%", text)


def test_a_higher_ratio_hides_more(visit):
    page = visit("method")
    for picture, basis in itertools.product(range(4), range(4)):
        page.select_option(".pmae-play [name=picture]", index=picture)
        page.select_option(".pmae-play [name=basis]", index=basis)
        shares = []
        for ratio in range(2):
            page.select_option(".pmae-play [name=ratio]", index=ratio)
            shares.append([int(t[:-1]) for t in page.locator(".pmae-play b").all_inner_texts()])
        assert len(shares[0]) == 3 and all(0 < a < b for a, b in zip(*shares, strict=True))


def test_each_control_changes_the_figure(visit):
    page = visit("method")
    tiles, seen = page.locator(".pmae-play .tiles"), set()
    seen.add(tiles.screenshot())
    for name in ("picture", "basis", "ratio"):
        page.select_option(f".pmae-play [name={name}]", index=3)
        seen.add(tiles.screenshot())
    page.click(".pmae-play button")
    assert len(seen | {tiles.screenshot()}) == 5


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("resume", "runs"),
        ("masking ratio", "masking_ratio"),
        ("citation", "cite"),
        ("custom dataset", "own-images"),
    ],
)
def test_a_search_finds_the_right_page_first_with_an_excerpt(words, name, visit):
    first = visit("search", f"?q={words}").locator("#search-results li").first
    assert f"{name}.html" in first.locator("a").get_attribute("href")
    assert len(first.locator(".context").inner_text()) > 40


def test_a_downloaded_notebook_runs_in_the_downloaded_code(site, tmp_path):
    zipfile.ZipFile(site / "pmae.zip").extractall(tmp_path)
    folder = tmp_path / "pmae"
    shutil.copy(site / "_sources/notebooks/training_curves.ipynb", folder / "mine.ipynb")
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (folder, folder / "notebooks")))}
    command = [sys.executable, "-m", "papermill", "mine.ipynb", "out.ipynb"]
    subprocess.run(command, cwd=folder, env=os.environ | paths, check=True)
    assert "PMAE does not learn faster on CIFAR-10" in str(
        [c.get("outputs") for c in nbformat.read(folder / "out.ipynb", 4).cells]
    )
    assert (folder / "data/encoders/mae/model.safetensors").exists()
