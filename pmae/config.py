"""`Config`: everything that decides a run, validated once."""

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any, ClassVar

from pmae.errors import PmaeError
from pmae.presets import PRESETS
from pmae.settings import Role, parse_settings, rules, setting

KERNELS = ("kernel", "kernel-preimage")
PATCH_RATIOS = {"patch": 0.75, "object": 0.6}  # the maskings that hide patches, and their papers'
MASKINGS = (*PATCH_RATIOS, "pca", *KERNELS, "dct", "wavelet", "random-basis")
STYLES = ("shape", "box", "mixed")
POOLINGS = ("cls", "mean")
RANDOM_RATIOS = (0.1, 0.9)
DEFAULT_GRID = 8  # patches a side, where their size is unset
# Hiding patches takes a mask for each image, and no basis.
FIXED_FOR_PATCHES = {"mask_per": "image", "components": None, "drop_patches": 0.0}
FIXED_FOR_COMPONENTS = {"normalise_target": True, "gan_weight": 0.0}
OF_OBJECTS = ("object_ratio", "mask_style", "patch_weight", "object_weight")
OF_TOKENIZER = ("codebook_size", "tokenizer_steps")


@dataclass(frozen=True, init=False)
class Config:
    """A preset, with any of its values overridden: `Config(preset="paper", epochs=10)`.

    Values may be text, as command lines deliver them. The defaults below are the paper's recipe.
    They are also the neutral values, which a record's key leaves out, so a default must never
    change: change a preset instead.
    """

    preset: str = setting("quick", "the recipe", role="runtime", choices=tuple(PRESETS))

    dataset: str = setting("scenes", "a data set's name, an .npz file or a folder", role="data")
    labels: str | None = setting(None, "a CSV table that labels a folder's files", role="data")
    label_column: str | None = setting(
        None,
        "the table's column of labels, or several 0/1 columns with commas between",
        role="data",
    )
    file_column: str | None = setting(None, "the table's column of file names", role="data")
    masks: str | None = setting(
        None, "a COCO .json file, or a folder of label images named as the images", role="data"
    )
    skip_bad: bool = setting(False, "leave out the files that cannot be read", role="data")
    image_size: int | None = setting(
        None,
        "pixels a side, rounded up to whole patches; unset, the data's own size up to 64",
        low=2,
        high=1024,
    )
    limit: int | None = setting(None, "use at most this many images of each split", low=2)
    normalise: str = setting(
        "channel", "one mean and deviation for each of these", choices=("channel", "pixel")
    )
    crop_area: float = setting(0.2, "the smallest crop, as a share of the image", low=0.01, high=1)
    flip: bool = setting(True, "mirror half of the images")

    masking: str = setting("pca", "what to hide", choices=MASKINGS)
    ratio: float | str | None = setting(
        None,
        "the hidden share of the variance or of the patches (0.75; objects, 0.6), or a fresh draw",
        choices=("random",),
        low=0,
        high=1,
        open_ends=True,
    )
    target: str = setting(
        "pixels",
        "what to restore: the hidden part as pixels, components or VQ codes, or the whole image",
        choices=("pixels", "components", "codes", "image"),
    )
    normalise_target: bool = setting(
        True, "predict a hidden patch's pattern alone, without its brightness and contrast"
    )
    mask_per: str = setting(
        "batch", "draw one component mask for each of these", choices=("batch", "image")
    )
    components: int | None = setting(
        None, "mask among this many leading components; unset, among all", low=2
    )
    gamma: float = setting(
        1.0, "a kernel's γ, as a multiple of scikit-learn's default", low=0.01, high=100
    )
    drop_patches: float = setting(
        0.0, "the share of the patches to drop, on top of the hidden components", low=0, high=0.95
    )
    edge_weight: float = setting(0.0, "the weight of the loss on the image's edge map", low=0)

    object_ratio: float = setting(
        0.5, "the share of an image's objects to hide, and at least one", low=0.01, high=1
    )
    mask_style: str = setting(
        "mixed", "hide an object's outline, its box, or either at random", choices=STYLES
    )
    patch_weight: float = setting(1.0, "the weight of the mean error of the hidden patches", low=0)
    object_weight: float = setting(
        1.0, "λ₁, the weight of the mean error of the hidden objects", low=0
    )
    gan_weight: float = setting(0.0, "λ₂, the weight of a discriminator's loss", low=0)
    codebook_size: int = setting(512, "the number of VQ codes", low=2, high=16_384)
    tokenizer_steps: int = setting(2000, "the steps that train the VQGAN", low=1)

    patch_size: int | None = setting(
        8, "a patch's side in pixels; unset, an eighth of the image's", low=1, high=128
    )
    width: int = setting(192, "the encoder's width", low=4, high=4096)
    depth: int = setting(12, "the encoder's layers", low=1, high=64)
    heads: int = setting(3, "the encoder's attention heads", low=1, high=64)
    decoder_width: int = setting(192, "the decoder's width", low=4, high=4096)
    decoder_depth: int = setting(8, "the decoder's layers", low=1, high=64)
    decoder_heads: int = setting(3, "the decoder's attention heads", low=1, high=64)

    epochs: int | None = setting(800, "passes over the training images", low=1, high=100_000)
    budget: int = setting(
        60_000, "where epochs is unset, train until about this many images were seen", low=1
    )
    most_epochs: int = setting(200, "the most epochs that a budget gives", low=1, high=100_000)
    batch_size: int = setting(512, "images in a step", low=1)
    optimizer: str = setting(
        "adamw", "the optimiser of the blocks' matrices", choices=("adamw", "muon")
    )
    lr: float | None = setting(
        None, "AdamW's peak rate; unset, 1.5e-4 × batch_size / 256", low=0, open_ends=True
    )
    muon_lr: float = setting(3e-3, "Muon's peak rate", low=0, open_ends=True)
    weight_decay: float = setting(0.05, "decoupled weight decay", low=0)
    warmup: float = setting(0.05, "the share of the run spent warming up", low=0, high=0.9)
    warmup_shape: str = setting("linear", "how the rate rises", choices=("linear", "exponential"))
    clip_grad: float | None = setting(None, "the largest gradient norm", low=0, open_ends=True)
    seed: int = setting(0, "decides the weights, order, crops and masks", low=0, high=2**32 - 1)
    init_from: str | None = setting(
        None,
        "take the weights, shape and preprocessing of a run, or of an MAE such as "
        "facebook/vit-mae-base",
    )

    pooling: str = setting(
        "cls",
        "the [CLS] token, the mean of the patch tokens, or the better on validation",
        role="evaluation",
        choices=(*POOLINGS, "auto"),
    )
    probes: str = setting(
        "all",
        "every probe and baseline, or the default linear probe alone, which is enough for tuning",
        role="evaluation",
        choices=("all", "linear"),
    )
    probe_epochs: int = setting(100, "epochs of the MLP probe", role="evaluation", low=1)
    curve: bool = setting(
        False, "also probe the snapshots on validation; this keeps them too", role="evaluation"
    )
    score_test: bool = setting(
        True, "score the test split; turn this off while tuning", role="evaluation"
    )

    device: str = setting("auto", "auto, cpu, cuda or cuda:N", role="runtime")
    precision: str = setting(
        "auto",
        "the arithmetic of training; auto is bf16 where the hardware has it",
        role="runtime",
        choices=("auto", "bf16", "fp32"),
    )
    micro_batch: int | None = setting(
        None, "add up a step's gradient from passes of this many images", role="runtime", low=1
    )
    compile: bool = setting(
        False, "compile the step, which pays in long runs; needs a C++ compiler", role="runtime"
    )
    snapshots: bool = setting(
        False, "keep the encoder as it was at 1/8, 1/4, 1/2 and 3/4 of the steps", role="runtime"
    )
    tensorboard: bool = setting(False, "also stream metrics to RUN/tensorboard", role="runtime")
    basis_memory: float = setting(
        4.0, "the most memory that fitting a basis may take, in GB", role="runtime", low=0.001
    )

    given: ClassVar[dict[str, Any]]  # the caller's own values, as opposed to the preset's

    def __init__(self, **settings: Any) -> None:
        given = parse_settings(Config, settings)
        preset = PRESETS[given.get("preset", Config.preset)]
        values = preset | given
        if "budget" in given and "epochs" not in given:
            values["epochs"] = None
        masking = values.get("masking", Config.masking)
        values |= _fixed_by(masking, given)
        if masking in PATCH_RATIOS:
            values["ratio"] = given.get("ratio") or PATCH_RATIOS[masking]
        elif values.get("ratio") is None:
            values["ratio"] = preset.get("ratio", 0.2)
        if values.get("lr") is None:
            values["lr"] = 1.5e-4 * values.get("batch_size", Config.batch_size) / 256
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, values.get(field.name, field.default))
        object.__setattr__(self, "given", given)
        self._check_together()

    def _check_together(self) -> None:
        for prefix in ("", "decoder_"):
            width, heads = getattr(self, f"{prefix}width"), getattr(self, f"{prefix}heads")
            if width % 4 or width % heads:
                raise PmaeError(
                    f"{prefix}width ({width}) must be a multiple of 4 and of "
                    f"{prefix}heads ({heads})."
                )
        if self.compile and self.hides_patches and self.ratio == "random":
            raise PmaeError(
                f"With {self.masking} masking, a random ratio changes the step's shapes from batch "
                "to batch. Leave out compile, or fix the ratio."
            )
        if not (self.patch_weight or self.object_weight):
            raise PmaeError("patch_weight and object_weight are both 0. Raise one of them.")
        if self.gan_weight and self.target == "codes":
            raise PmaeError("gan_weight needs pixels to judge. Leave it out, or target='codes'.")
        if self.micro_batch and self.edge_weight:
            raise PmaeError(
                "The edge loss compares the images of a whole batch. Leave out micro_batch, or set "
                "edge_weight to 0."
            )
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise PmaeError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")

    @property
    def hides_patches(self) -> bool:
        """As opposed to the components of a basis."""
        return self.masking in PATCH_RATIOS

    @property
    def grid(self) -> int:
        """Patches a side."""
        assert self.image_size is not None, "resolve the config against the data first"
        return self.image_size // self.patch

    @property
    def patch(self) -> int:
        """`patch_size`, once it is resolved."""
        assert self.patch_size is not None, "resolve the config against the data first"
        return self.patch_size

    @property
    def size_step(self) -> int:
        """An image's side must be a multiple of this."""
        return self.patch_size or DEFAULT_GRID

    def replace(self, **changes: Any) -> "Config":
        """This config with `changes`, validated again."""
        return Config(**self.given | changes)

    def resolve(self, image_size: int, train_images: int) -> "Config":
        """Fill in the values that depend on the data."""
        seen = min(train_images, self.limit or train_images)
        epochs = self.epochs or min(math.ceil(self.budget / seen), self.most_epochs)
        patch_size = self.patch_size or image_size // DEFAULT_GRID
        return self.replace(image_size=image_size, epochs=epochs, patch_size=patch_size)

    def of_role(self, role: Role) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names_of_role(role)}

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def deciding(self, role: Role) -> dict[str, Any]:
        """The values of one role that decide a result, without those that are neutral."""
        idle = {"budget", "most_epochs"} | ({"muon_lr"} if self.optimizer != "muon" else set())
        idle |= set() if self.masking in KERNELS else {"gamma"}
        idle |= {"normalise_target"} if self.target == "codes" else set(OF_TOKENIZER)
        idle |= {"probe_epochs"} if self.probes == "linear" else set()
        return {
            name: value
            for name, value in self.of_role(role).items()
            if name not in idle and value != getattr(Config, name)
        }


def _fixed_by(masking: str, given: dict[str, Any]) -> dict[str, Any]:
    """The values that `masking` leaves no choice in. They override a preset, and not a caller."""
    fixed: dict[str, Any]
    if masking in PATCH_RATIOS:
        fixed = FIXED_FOR_PATCHES | ({} if given.get("target") == "codes" else {"target": "pixels"})
        owners = dict.fromkeys(fixed, "component")
    else:
        fixed = FIXED_FOR_COMPONENTS | (
            {"target": "pixels"} if given.get("target") == "codes" else {}
        )
        owners = dict.fromkeys(fixed, "patch or object")
    if masking != "object":
        fixed |= {name: getattr(Config, name) for name in OF_OBJECTS}
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise PmaeError(
                f"{name}={given[name]!r} applies to {owners.get(name, 'object')} masking, not to "
                f"masking={masking!r}. Leave it out."
            )
    return fixed


def names_of_role(*roles: Role) -> list[str]:
    return [name for name, rule in rules(Config).items() if rule.role in roles]
