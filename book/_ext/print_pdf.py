"""Print the book's single page to _build/pmae.pdf. `make pdf` builds that page first."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "_build"
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def main() -> None:
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else BROWSERS
    browser = next(filter(None, map(shutil.which, names)), None)
    if not browser:
        sys.exit(
            f"Found none of {', '.join(names)}. Install Chromium, or set CHROMIUM to its path."
        )
    pdf, root = BUILD / "pmae.pdf", hasattr(os, "geteuid") and os.geteuid() == 0
    pdf.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [
            *("--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={profile}"),
            *OFFLINE,
            *["--no-sandbox"] * root,  # Chromium will not start as root without it
            "--virtual-time-budget=30000",  # for MathJax
            *("--no-pdf-header-footer", "--generate-pdf-document-outline", f"--print-to-pdf={pdf}"),
        ]
        page = (BUILD / "singlehtml" / "index.html").as_uri()
        done = subprocess.run([browser, *flags, page], capture_output=True, text=True)
    if not pdf.exists():
        sys.exit(f"{browser} printed nothing:\n{done.stderr}")
    print(f"Wrote {pdf}.")


if __name__ == "__main__":
    main()
