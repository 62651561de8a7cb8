"""The `pmae` command. Its flags are made from the settings, which also validate them."""

import argparse
import io
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import pmae
from pmae.config import OF_PROBE, Config, FinetuneConfig, SegmentConfig, names_of_role
from pmae.console import is_rank_zero, say
from pmae.errors import PmaeError, explained, unknown
from pmae.presets import PRESETS
from pmae.results.summary import summary
from pmae.settings import Rule, parse_pairs, rules

READING = [name for name in names_of_role("data") if name != "dataset"]
SCORING = ["dataset", *READING, *names_of_role("evaluation"), "device"]
# The groups of `--help`, by the first setting of each.
GROUPS = {
    "preset": "the recipe, whose values are the defaults below",
    "dataset": "reading the data",
    "image_size": "preparing the images",
    "masking": "masking",
    "object_ratio": "object masking and its targets",
    "patch_size": "the model",
    "epochs": "training",
    "pooling": "scoring",
    "device": "the machine",
}
USAGE = {
    "inspect": "NAME_OR_PATH",
    "pretrain": "--dataset NAME_OR_PATH --out RUN",
    "probe": "NAME_OR_PATH --encoder NAME --out RUN",
    "sweep": "--grid NAME=A,B --out FOLDER",
    "evaluate": "RUN",
    "finetune": "RUN",
    "predict": "RUN FOLDER --out FILE.csv",
    "embed": "RUN NAME_OR_PATH --out FILE",
    "export": "RUN --out FOLDER",
    "segment": "NAME_OR_PATH --model X --out FILE",
}
GROUPS_OF_KIND = {FinetuneConfig: "fine-tuning", SegmentConfig: "segmenting"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _add_settings(parser: argparse.ArgumentParser, kind: type, names: Sequence[str]) -> None:
    """Each in its group, and with its default: for `Config`, that of the default preset."""
    known: Mapping[str, Rule] = rules(kind)
    groups: dict[str, Any] = {}
    defaults, title = vars(kind) | (PRESETS[Config.preset] if kind is Config else {}), ""
    for name, rule in known.items():
        title = GROUPS.get(name, title) if kind is Config else GROUPS_OF_KIND[kind]
        if name not in names:
            continue
        group = groups[title] = groups.get(title) or parser.add_argument_group(title)
        flag, default = "--" + name.replace("_", "-"), defaults[name]
        text = rule.help + (f" ({', '.join(rule.choices)})" if rule.choices else "")
        if parser.get_default("of_run") and kind is Config and name not in ("device", "score_test"):
            text += " [default: the run's]" if name != "micro_batch" else ""
        elif default is not None:
            text += f" [default: {str(default).lower()}]"
        if isinstance(default, bool):
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag, metavar="X", help=text)


def _add_classifier(parser: argparse.ArgumentParser) -> None:
    kinds = "linear, finetuned, or from --compare public or joined [default: the best on val]"
    parser.add_argument("--classifier", metavar="X", help=kinds)
    parser.add_argument("--source", metavar="X", help="one evaluation or fine-tuning, of several")


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(prog="pmae", description="Pre-train and probe small masked autoencoders.")
    parser.add_argument("--version", action="version", version=f"pmae {pmae.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, prog="pmae")

    def command(name: str, purpose: str, takes_run: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            usage=f"pmae {name} {USAGE[name]} [options]",
        )
        if takes_run:
            sub.set_defaults(of_run=True)
            sub.add_argument("run", metavar="RUN", help="the folder that pretrain wrote")
        return sub

    sub = command("inspect", "say and show how a data set would be read", False)
    sub.add_argument("dataset", metavar="NAME_OR_PATH", help=rules(Config)["dataset"].help)
    sub.add_argument("--out", metavar="FILE", help="a .png file; unset, one in the cache")
    _add_settings(sub, Config, ["preset", *READING, "image_size"])

    sub = command("pretrain", "pre-train an encoder and probe it, or resume doing so", False)
    sub.add_argument("--out", required=True, metavar="RUN", help="the run's folder")
    sub.add_argument(
        "--overwrite", action="store_true", help="replace a finished or different run there"
    )
    _add_settings(sub, Config, list(rules(Config)))

    sub = command(
        "probe", "probe a frozen encoder from timm, or an export, as pretrain does", False
    )
    sub.add_argument("dataset", metavar="NAME_OR_PATH", help=rules(Config)["dataset"].help)
    sub.add_argument("--encoder", required=True, metavar="X", help="such as resnet18.a1_in1k")
    sub.add_argument("--out", required=True, metavar="RUN", help="the run's folder")
    sub.add_argument("--overwrite", action="store_true", help="replace another run there")
    sub.add_argument("--image-size", metavar="X", help="pixels a side; unset, the encoder's own")
    _add_settings(sub, Config, [n for n in OF_PROBE if n not in ("dataset", "image_size")])

    sub = command("sweep", "pre-train with each combination of some settings", False)
    sub.add_argument("--out", required=True, metavar="FOLDER", help="gets a folder for each run")
    pairs: dict[str, Any] = {"action": "extend", "nargs": "+"}
    sub.add_argument(
        "--grid", required=True, metavar="NAME=A,B", help="settings and their values", **pairs
    )
    sub.add_argument("--executor", metavar="X", help="where the runs go (here, local, slurm)")
    sub.add_argument("--slurm", metavar="NAME=X", help="such as partition=gpu time=120", **pairs)
    _add_settings(sub, Config, list(rules(Config)))

    sub = command("evaluate", "probe a run's encoder, on its own data or on another set")
    _add_settings(sub, Config, SCORING)

    sub = command("finetune", "train a run's whole encoder with labels")
    _add_settings(sub, Config, [*SCORING, "precision", "micro_batch"])
    _add_settings(sub, FinetuneConfig, list(rules(FinetuneConfig)))

    sub = command("predict", "classify new images, and flag those unlike the training images")
    sub.add_argument("dataset", metavar="FOLDER", help="or one image, or an .npz file")
    sub.add_argument("--out", required=True, metavar="FILE", help="a .csv file")
    _add_classifier(sub)
    _add_settings(sub, Config, ["skip_bad", "no_data", "white", "device"])

    sub = command("embed", "write a vector for each image")
    sub.add_argument("dataset", metavar="NAME_OR_PATH", help=rules(Config)["dataset"].help)
    sub.add_argument("--out", required=True, metavar="FILE", help="an .npz or .csv file")
    sub.add_argument("--split", metavar="S", help="train, val or test; unset, every image")
    sub.add_argument("--batch-size", metavar="N", help="images at a time")
    _add_settings(sub, Config, [*READING, "device"])

    sub = command("export", "write the encoder for timm, and the whole classifier for PyTorch")
    sub.add_argument("--out", required=True, metavar="FOLDER", help="the model's folder")
    sub.add_argument("--overwrite", action="store_true", help="replace another model there")
    _add_classifier(sub)

    sub = command("segment", "make object masks with a SAM, or resume doing so", False)
    sub.add_argument("dataset", metavar="NAME_OR_PATH", help=rules(Config)["dataset"].help)
    sub.add_argument("--out", required=True, metavar="FILE", help="a COCO .json file")
    sub.add_argument("--model", required=True, metavar="X", help=rules(SegmentConfig)["model"].help)
    sub.add_argument("--overwrite", action="store_true", help="replace other masks there")
    _add_settings(sub, SegmentConfig, [name for name in rules(SegmentConfig) if name != "model"])
    _add_settings(sub, Config, ["limit", "image_size", "skip_bad", "layout", "device"])
    return parser, commands.choices


def _dispatch(command: str, arguments: dict[str, Any]) -> None:
    if command in ("pretrain", "probe"):
        # Mistakes in the settings are refused before PyTorch takes seconds to load.
        Config(**{name: value for name, value in arguments.items() if name in rules(Config)})
        run = getattr(pmae, command)(**arguments)
        if is_rank_zero():
            print(run)
            say(f"Report: {run.report_path}")
    elif command == "sweep":
        for name in ("grid", "slurm"):
            arguments[name] = parse_pairs(arguments.get(name, ()), f"--{name}")
        result = pmae.sweep(**arguments)
        print(result)
        if result.failed:
            raise PmaeError(f"{len(result.failed)} of {len(result.trials)} runs failed.")
    elif command in ("evaluate", "finetune"):
        print(summary(getattr(pmae, command)(**arguments)))
    elif command == "inspect":
        print(pmae.inspect(**arguments))
    else:
        getattr(pmae, command)(**arguments)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no γ, or a class's name
        sys.stdout.reconfigure(errors="backslashreplace")
    parser, commands = build_parser()
    namespace, extra = parser.parse_known_args(argv)
    arguments = vars(namespace)
    command = arguments.pop("command")
    arguments.pop("of_run", None)
    in_main = threading.current_thread() is threading.main_thread()  # no other gets signals
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main else None
    try:
        if extra:
            flags = [flag for a in commands[command]._actions for flag in a.option_strings]
            raise unknown("argument", extra[0], flags)
        _dispatch(command, arguments)
    except Exception as error:
        if (message := explained(error)) is None:
            raise
        print(f"pmae {command}: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"pmae {command}: stopped. The same command takes it up again.", file=sys.stderr)
        return 130
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
    return 0
