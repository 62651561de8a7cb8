"""Validated settings: flags, notebook parameters and Python arguments all pass through here."""

import dataclasses
import functools
import math
import numbers
import os
import re
import typing
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pmae.errors import PmaeError, unknown

# What a setting can change: the images that are read, the weights, the scores, or none of them.
Role = Literal["data", "training", "evaluation", "runtime"]
WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes."""

    help: str
    role: Role = "training"
    choices: Collection[str] = ()
    low: float = -math.inf
    high: float = math.inf
    open_ends: bool = False
    # Set where only some objectives take the setting: what becomes of it under the others.
    elsewhere: Literal["refused", "ignored"] | None = None

    def admits(self, number: float) -> bool:
        if self.open_ends:
            return self.low < number < self.high
        return self.low <= number <= self.high and math.isfinite(number)

    def describe_range(self) -> str:
        if self.open_ends:
            below = f" and below {self.high:g}" if self.high < math.inf else ""
            return f"above {self.low:g}{below}"
        if self.high < math.inf:
            return f"from {self.low:.10g} to {self.high:.10g}"
        if self.low == -math.inf:
            return "that is finite"
        return f"of at least {self.low:g}"


def setting(default: Any, help: str, **rule: Any) -> Any:
    """A dataclass field that carries a `Rule`."""
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **rule)})


@functools.cache
def _rules(settings: Any) -> dict[str, Rule]:
    return {field.name: field.metadata["rule"] for field in dataclasses.fields(settings)}


def rules(settings: Any) -> dict[str, Rule]:
    """The rule of each field of a dataclass of settings."""
    return dict(_rules(settings if isinstance(settings, type) else type(settings)))


def parse_flag(name: str, value: object) -> bool:
    """True or false, from a bool or from the word that a command line delivers."""
    word = str(value).strip().lower()
    if word not in WORDS:
        raise PmaeError(f"{name} must be true or false, not {value!r}.")
    return WORDS[word]


def as_list(value: object) -> list[Any]:
    """A list from `[0, 1]`, from the text `"[0, 1]"` or `"0,1"`, or from a single value."""
    if isinstance(value, str):
        items = [item.strip(" '\"") for item in value.strip("[]() ").split(",")]
        numbers = re.fullmatch(r"[\d .]+", value.strip("[]() "))
        return numbers[0].split() if numbers else [item for item in items if item]
    return list(value) if isinstance(value, list | tuple | range) else [value]


def parse_pairs(words: Sequence[str], taker: str) -> dict[str, str]:
    """`NAME=VALUE` words, by name. `taker` is what an error says that they were given to."""
    parsed = {}
    for word in words:
        name, equals, value = word.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise PmaeError(f"{taker} takes NAME=VALUE with no spaces in it, and not {word!r}.")
        if name in parsed:
            raise PmaeError(f"{taker} names {name} twice. Give it once.")
        parsed[name] = value
    return parsed


def _parse(name: str, value: Any, kinds: tuple[type, ...], rule: Rule) -> Any:
    if type(None) in kinds and (value is None or str(value).lower() == "none"):
        return None
    if bool in kinds:
        return parse_flag(name, value)
    if isinstance(value, str) and value.strip().lower() in rule.choices:
        return value.strip().lower()
    if int in kinds or float in kinds:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if rule.admits(number) and (float in kinds or number.is_integer()):
            return number if float in kinds else int(number)
        kind = "a number" if float in kinds else "a whole number"
        words = "".join(f", or {word!r}" for word in rule.choices)
        raise PmaeError(f"{name} must be {kind} {rule.describe_range()}{words}, not {value!r}.")
    if rule.choices:
        raise unknown(name, value, rule.choices)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str | numbers.Integral) and str(value):
        return str(value)  # papermill delivers a folder named 2024 as a number
    raise PmaeError(f"{name} must be a name or a path, not {value!r}.")


@functools.cache
def _type_hints(settings: type) -> dict[str, Any]:
    return typing.get_type_hints(settings)


def parse_settings(settings: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` as values of the right types for the dataclass `settings`, or a `PmaeError`."""
    known, hints = rules(settings), _type_hints(settings)
    parsed = {}
    for name, value in given.items():
        if name not in known:
            raise unknown("setting", name, known)
        kinds = typing.get_args(hints[name]) or (hints[name],)
        parsed[name] = _parse(name, value, kinds, known[name])
    return parsed
