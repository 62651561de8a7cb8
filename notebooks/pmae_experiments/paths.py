"""Where the project's own files are."""

from pathlib import Path


def project_folder() -> Path:
    """The checkout that this package is installed from, or else the working folder."""
    checkout = Path(__file__).parents[2]
    return checkout if (checkout / "_toc.yml").exists() else Path.cwd()


def project_data(name: str) -> Path:
    """A file or folder in the checkout's `data/`."""
    return project_folder() / "data" / name
