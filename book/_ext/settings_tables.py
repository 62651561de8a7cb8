"""Write the tables of settings into the manual, so that they show in plain Markdown too."""

import re
from pathlib import Path

from pmae.config import Config, FinetuneConfig, SegmentConfig
from pmae.presets import PRESETS
from pmae.results.summary import markdown_table
from pmae.settings import rules

MANUAL = Path(__file__).parents[1] / "manual"
BLOCK = re.compile(
    r"(<!-- settings: (\w+), written by make notebooks -->\n).*?(<!-- end -->)", re.S
)


def _shown(value: object) -> str:
    return "unset" if value is None or value == "" else f"`{value}`"


def _presets() -> list[list[str]]:
    """Each value names its presets, so that a narrow screen cannot part them."""
    rows, configs = (
        [["Setting", "Value, and the presets that have it"]],
        [Config(preset=p) for p in PRESETS],
    )
    for name in rules(Config):
        having: dict[str, list[str]] = {}
        for config in configs:
            having.setdefault(_shown(getattr(config, name)), []).append(f"`{config.preset}`")
        if name != "preset" and len(having) > 1:
            rows.append(
                [f"`{name}`", "<br>".join(f"{v}: {', '.join(p)}" for v, p in having.items())]
            )
    return rows


def _settings(which: str) -> list[list[str]]:
    """Those of a role, or of a command."""
    commands = {"finetune": FinetuneConfig(), "segment": SegmentConfig()}
    defaults, rows = commands.get(which, Config()), [["Setting", "Meaning, and default"]]
    for name, rule in rules(defaults).items():
        if which in (*commands, rule.role) and name != "preset":
            choices = f": {', '.join(map(_shown, rule.choices))}" if rule.choices else ""
            rows.append(
                [f"`{name}`", f"{rule.help}{choices}. Default: {_shown(getattr(defaults, name))}"]
            )
    return rows


def filled(page: str) -> str:
    def block(match: re.Match[str]) -> str:
        rows = _presets() if match[2] == "presets" else _settings(match[2])
        return f"{match[1]}\n{markdown_table(rows)}\n\n{match[3]}"

    return BLOCK.sub(block, page)


if __name__ == "__main__":
    for path in MANUAL.glob("*.md"):
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
