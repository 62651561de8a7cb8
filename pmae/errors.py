"""The error that users are meant to read, and the wording that its messages share."""

import difflib
from collections.abc import Iterable, Mapping, Sequence


class PmaeError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class InputError(PmaeError, ValueError):
    """A tensor or an argument that a piece of the library cannot take."""


class MissingDataError(PmaeError):
    """A data set that is not on this machine."""


def unknown(what: str, value: object, valid: Iterable[str]) -> PmaeError:
    """The error for a name that is not among `valid`, with the closest match as a hint."""
    names = list(valid)
    close = difflib.get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return PmaeError(f"Unknown {what} {value!r}.{hint} Valid: {some(names, 120)}.")


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    shown = (name if len(name) <= 200 else f"{name[:200]}…" for name in names[:most])
    return ", ".join(shown) + rest


def by_cause(problems: Mapping[str, str]) -> str:
    """A few of the files that have each problem, and how many more there are."""
    files: dict[str, list[str]] = {}
    for name, cause in problems.items():
        files.setdefault(" ".join(cause.split())[:120], []).append(name)
    groups = list(files.items())
    rest = sum(len(names) for _, names in groups[6:])
    listed = [
        f"{some(names, 10 if len(groups) < 3 else 3)} ({cause})" for cause, names in groups[:6]
    ]
    return "; ".join([*listed, f"and {rest:,} more"] if rest else listed)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count:,} {noun}s"


def explained(error: BaseException) -> str | None:
    """One message for an error that the user can fix, or None for any other."""
    exhausted = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(words in str(error) for words in exhausted)
    ):  # PyTorch's CPU allocator has no exception of its own
        return (
            "Out of memory. Lower --micro-batch, --batch-size or --image-size, or the model's "
            "--width and --depth."
        )
    return str(error) if isinstance(error, PmaeError | OSError) else None
