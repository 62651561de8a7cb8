"""The presets. Each lists what differs from `Config`'s defaults, which are the paper's recipe."""

from typing import Any

QUICK: dict[str, Any] = {
    "patch_size": None,  # 8×8 patches at any image size, so the cost hardly depends on the size
    "width": 128,
    "depth": 2,
    "heads": 4,
    "decoder_width": 64,
    "decoder_depth": 1,
    "decoder_heads": 2,
    "target": "components",
    "mask_per": "image",
    "components": 512,
    "edge_weight": 0.003,  # the component target's loss is small, and so must this be
    "crop_area": 0.6,
    "optimizer": "muon",
    "lr": 3e-3,
    "muon_lr": 1e-2,
    "batch_size": 64,
    "epochs": None,
    "budget": 23_000,
    "warmup": 0.1,
    "clip_grad": 1.0,
    "pooling": "auto",
    "probe_epochs": 30,
}

REDUCED: dict[str, Any] = {
    "image_size": 32,
    "width": 96,
    "depth": 2,
    "decoder_width": 64,
    "decoder_depth": 1,
    "decoder_heads": 2,
    "optimizer": "muon",
    "lr": 3e-3,
    "muon_lr": 1e-2,
    "batch_size": 256,
    "epochs": None,
    "budget": 450_000,
    "most_epochs": 25,
    "warmup": 0.1,
    "clip_grad": 1.0,
    "probe_epochs": 30,
}

RELEASED: dict[str, Any] = {
    "heads": 12,
    "decoder_width": 512,
    "decoder_heads": 16,
    "normalise": "pixel",
    "warmup_shape": "exponential",
}

EARLIER = {"quick": "quick-1", "released": "released-1"}

PRESETS: dict[str, dict[str, Any]] = {
    # Seconds: shows that everything runs, and learns next to nothing.
    "smoke": QUICK
    | {
        "limit": 256,
        "patch_size": 8,
        "width": 48,
        "decoder_width": 48,
        "components": 64,
        "edge_weight": 0.0,
        "epochs": 2,
        "probe_epochs": 10,
        "codebook_size": 32,
        "tokenizer_steps": 8,
    },
    # Minutes on two CPU cores.
    "quick": QUICK
    | {
        "decoder_width": 32,
        "target": "image",
        "drop_patches": 0.5,
        "edge_weight": 0.3,
        "crop_area": 0.8,
        "budget": 46_000,
        "pooling": "search",
        "label_curve": True,
    },
    # What `quick` was in the first release. Its runs still resume.
    "quick-1": QUICK,
    # The best [CLS] or mean token that we have found for two CPU cores: see the book.
    "best": {
        "depth": 4,
        "decoder_width": 96,
        "decoder_depth": 1,
        "target": "image",
        "mask_per": "image",
        "components": 512,
        "drop_patches": 0.5,
        "edge_weight": 0.3,
        "crop_area": 0.8,
        "optimizer": "muon",
        "lr": 3e-3,
        "muon_lr": 1e-2,
        "batch_size": 256,
        "epochs": None,
        "budget": 720_000,
        "warmup": 0.1,
        "clip_grad": 1.0,
        "pooling": "auto",
        "probe_epochs": 30,
    },
    # The paper's method, with a model and a budget that two CPU cores can run hundreds of times.
    "reduced": REDUCED,
    # The recipe as printed.
    "paper": {},
    # Where the authors' public code differs from their paper.
    "released": RELEASED | {"init": "normal", "decay_all": True},
    # The same with our initialisation and weight decay, as stored runs of `released` may have them.
    "released-1": RELEASED,
    # One stage of object masking at that reduced scale, with 8×8 patches to tell objects apart.
    "objects-reduced": REDUCED
    | {
        "masking": "object",
        "normalise_target": False,  # as in facebook/vit-mae-base
        "image_size": 64,
        "crop_area": 0.9,  # a small crop would cut away the context that a hidden object needs
        "batch_size": 64,
        "epochs": 10,
        "pooling": "auto",
    },
    # One stage as Zhong et al. print it, on MAE's ViT-B/16.
    "objects-paper": {
        "masking": "object",
        "normalise_target": False,
        "image_size": 224,
        "patch_size": 16,
        "width": 768,
        "heads": 12,
        "decoder_width": 512,
        "decoder_heads": 16,
        "epochs": 25,
        "warmup": 0.2,
        "batch_size": 4096,
        "micro_batch": 64,
    },
}
