"""Runs that release 7959873 trained in bf16 or fp16, with the first step's weights at every step.

What is written since says whether it comes from such training, under the name `MARK`.
"""

from typing import Any

MARK = "stale_weights"
FAULT = "by a release of pmae that, in bf16 and fp16, took every step with the initial weights"


def _in_half(precision: str | None) -> bool:
    return precision not in (None, "fp32")


def pretraining_is_stale(header: dict[str, Any]) -> bool:
    """By a checkpoint's header. The release before did not write `images`, and was sound.

    A compiled step was sound too, and so were the book's runs, whose folders are named by keys.
    """
    if MARK in header or "images" not in header:
        return bool(header.get(MARK))
    of_the_book = header["keys"]["training"] in header["folder"]
    affected = _in_half(header["precision"]) and not (header["config"]["compile"] or of_the_book)
    return affected and header["step"] > 1


def finetuning_is_stale(entry: dict[str, Any]) -> bool:
    """By its checkpoint's header, or by its entry among a record's scores."""
    return bool(entry.get(MARK, _in_half(entry.get("precision"))))
