"""A cost record as tables. Each ratio is taken within a round, and the median over the rounds."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from pmae.results.records import Record

FULL_RUN = 800 * 50_000  # the images of the paper's run on CIFAR-10
GPU_GOAL = 3.5  # milliseconds, for a step of the preset `paper` on one H100
TITLES = {
    "peer": "Peer, fp32",
    "peer tuned": "Peer, tuned",
    "released": "released",
    "released compiled": "released, compiled",
    "light": "ViT-T/8, light decoder",
    "paper": "paper",
    "transformers": "Peer with paper's model",
    "transformers compiled": "Peer with paper's model, compiled",
    "best": "best",
    "best compiled": "best, compiled",
}
# The first of these that an operator's name contains decides its group.
OPERATORS = {
    "bmm": "Batched products: Muon, crops, plain attention",
    "mm": "Matrix products",
    "attention": "Fused attention",
    "gelu": "GELU",
    "layer_norm": "Layer norm",
    "DataLoader": "DataLoader",
}
Rows = list[list[str]]


def rate(record: Record, name: str, of: str = "images") -> np.ndarray:
    """A contender's images or flops a second, in each round."""
    contender = record["contenders"][name]
    return contender[of] / np.array(contender["seconds"])


def _fastest(record: Record, prefix: str, of: str) -> np.ndarray:
    names = [name for name in record["contenders"] if name.startswith(prefix)]
    return max((rate(record, name, of) for name in names), key=statistics.median)


def ceiling(record: Record) -> np.ndarray:
    """The flops a second of the bare product whose size suits the machine best."""
    return _fastest(record, "product", "flops")


def full_run_minutes(record: Record, name: str) -> float:
    return FULL_RUN / rate(record, name).max() / 60


def speed_table(record: Record) -> Rows:
    rows = [["Step", "Batch", "GFLOP an image", "Images a second", "Over the peer", "Of ceiling"]]
    for name, title in TITLES.items():
        if contender := record["contenders"].get(name):
            ratio = np.median(rate(record, name) / rate(record, "peer"))
            rows.append(
                [
                    title,
                    str(contender["images"]),
                    f"{contender['flops'] / contender['images'] / 1e9:.2f}",
                    f"{ratio * np.median(rate(record, 'peer')):,.1f}",
                    f"{ratio:.2f}×",
                    f"{np.median(rate(record, name, 'flops') / ceiling(record)):.0%}",
                ]
            )
    return rows


def _judged(
    title: str, values: Sequence[float] | np.ndarray, form: str, target: float, most: bool = False
) -> list[str]:
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    met = middle <= target if most else middle >= target
    return [
        title,
        form.format(middle),
        f"{form.format(low)} to {form.format(high)}",
        f"{'≤' if most else '≥'} {form.format(target)}",
        "met" if met else "missed",
    ]


def target_table(record: Record) -> Rows:
    """This project's targets for the record's kind of machine, and whether each is met."""
    rows = [["Target", "Median", "Range", "Aim", "Outcome"]]
    present, used = record["contenders"], record["environment"]
    bf16 = used["precision"] == "bf16"
    if used["device"] == "cpu":
        peer, tuned = rate(record, "peer"), _fastest(record, "peer", "images")
        for preset, rival, theirs, target in [
            ("released", "the peer in fp32", peer, 3.5 if bf16 else 1.2),
            ("best", "the peer in fp32", peer, 15 if bf16 else 5),
            ("released", "the peer at its best", tuned, 1.25 if bf16 else 1.2),
        ]:
            for name in (name for name in (preset, f"{preset} compiled") if name in present):
                ratios = rate(record, name) / theirs
                rows.append(_judged(f"{TITLES[name]} over {rival}", ratios, "{:.2f}×", target))
        for name in (name for name in TITLES if name in present and "Peer" not in TITLES[name]):
            shares = rate(record, name, "flops") / ceiling(record)
            rows.append(_judged(f"{TITLES[name]}: share of the ceiling", shares, "{:.1%}", 0.65))
    else:
        steps = 1000 * np.array(present["paper"]["seconds"])
        rows.append(_judged("A step of paper, in ms", steps, "{:.2f}", GPU_GOAL, most=True))
        ratios = rate(record, "paper") / _fastest(record, "transformers", "images")
        rows.append(_judged("paper over the peer at its best", ratios, "{:.2f}×", 2.5))
    shares = rate(record, "light") / rate(record, "light inputs")
    title = "Cropping and masking: share of a ViT-T/8 step"
    return [*rows, _judged(title, shares, "{:.0%}", 0.15, most=True)]


def _grouped(profile: Mapping[str, float]) -> dict[str, float]:
    shares = dict.fromkeys(OPERATORS, 0.0)
    for operator, share in profile.items():
        if word := next((word for word in OPERATORS if word in operator), None):
            shares[word] += share
    return shares


def profile_table(record: Record) -> Rows:
    """The share of a step that each kind of operator takes."""
    groups = [_grouped(profile).values() for profile in record["profiles"].values()]
    columns = [[*shares, 1 - sum(shares)] for shares in groups]
    titles = [*OPERATORS.values(), "All else: copies, sums, AdamW, the loss"]
    body = [
        [title, *(f"{share:.0%}" for share in shares)]
        for title, *shares in zip(titles, *columns, strict=True)
    ]
    return [["Operators", *(TITLES[name] for name in record["profiles"])], *body]


def headroom(record: Record) -> str:
    """The most that any code could gain over the peer in fp32, if it did the same products."""
    share = _grouped(record["profiles"]["peer"])["mm"]
    return (
        f"The peer spends {share:.0%} of its step in matrix products. So if all the rest cost "
        f"nothing, the same model in fp32 would be {1 / share:.2f} times as fast."
    )


def unmeasured(records: Sequence[Record]) -> str:
    """The kinds of machine that have targets and no timings here."""
    kinds = {(r["environment"]["device"], r["environment"]["precision"]) for r in records}
    titles = {
        ("cpu", "fp32"): "a CPU without bf16",
        ("cpu", "bf16"): "a CPU with bf16",
        ("cuda", "bf16"): f"a GPU, where the goal is {GPU_GOAL} ms a step on an H100",
    }
    missing = [title for kind, title in titles.items() if kind not in kinds]
    return f"Not measured by this benchmark: {'; '.join(missing)}." if missing else ""
