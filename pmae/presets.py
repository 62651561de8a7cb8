"""The presets. Each lists what differs from `Config`'s defaults, which are the paper's recipe."""

from typing import Any

QUICK: dict[str, Any] = {
    "width": 192,
    "depth": 3,
    "decoder_depth": 1,
    "target": "components",
    "mask_per": "image",
    "components": 512,
    "optimizer": "muon",
    "lr": 1e-3,
    "batch_size": 128,
    "epochs": None,
    "budget": 60_000,
    "warmup": 0.1,
    "clip_grad": 1.0,
    "pooling": "auto",
    "probe_epochs": 30,
}

PRESETS: dict[str, dict[str, Any]] = {
    # Seconds: shows that everything runs, and learns next to nothing.
    "smoke": QUICK
    | {
        "limit": 256,
        "width": 48,
        "depth": 2,
        "decoder_width": 48,
        "components": 64,
        "batch_size": 64,
        "epochs": 2,
        "probe_epochs": 10,
    },
    # Minutes on two CPU cores.
    "quick": QUICK,
    # The recipe as printed.
    "paper": {},
    # Where the authors' public code differs from their paper.
    "released": {
        "heads": 12,
        "decoder_width": 512,
        "decoder_heads": 16,
        "normalise": "pixel",
        "warmup_shape": "exponential",
    },
}
