"""The settings of pre-training, fine-tuning and segmenting, each validated once."""

import dataclasses
import math
import re
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from pmae.errors import PmaeError
from pmae.files import digest, raised
from pmae.maskings import MASKINGS, objective_of
from pmae.presets import PRESETS
from pmae.settings import Role, parse_settings, rules, setting

# Raise one of these when a change to code that all methods share changes their results. Each
# objective, basis and probe has a version of its own as well.
TRAINING_VERSION = 1
EVALUATION_VERSION = 1
STYLES = ("shape", "box", "mixed")
POOLINGS = ("cls", "mean")
WIDE_POOLINGS = ("mean-max", "grid", "grid-edges")
RANDOM_RATIOS = (0.1, 0.9)
# The settings that a record or a checkpoint of the first release does not have.
ADDED = {"split_column", "layout", "no_data", "mask_background", "group_column"}
ADDED |= {"compare", "compare_size", "label_curve", "init", "decay_all"}
ADDED |= {"ignore_columns", "white", "centre_crop", "probe_crops", "view_weight", "colour_jitter"}
# The settings of scoring that no other encoder takes.
OF_OUR_ENCODER = ("pooling", "curve", "probe_crops")
DEFAULT_GRID = 8  # patches a side, where their size is unset


@dataclass(frozen=True, init=False, eq=False)
class Config:
    """A preset, with any of its values overridden: `Config(preset="paper", epochs=10)`.

    Values may be text, as command lines deliver them. The defaults below are the paper's recipe.
    They are also the neutral values, which a record's key leaves out, so a default must never
    change: change a preset instead. Each objective has the rules for its own settings.
    """

    preset: str = setting("quick", "the recipe", role="runtime", choices=tuple(PRESETS))

    dataset: str = setting("scenes", "a data set's name, an .npz file or a folder", role="data")
    labels: str | None = setting(
        None, "a CSV or .xlsx table that labels a folder's files", role="data"
    )
    label_column: str | None = setting(
        None,
        "the table's column of labels, or several 0/1 columns with commas between",
        role="data",
    )
    file_column: str | None = setting(None, "the table's column of file names", role="data")
    split_column: str | None = setting(
        None, "the table's column of splits, or of flags such as is_valid", role="data"
    )
    group_column: str | None = setting(
        None, "the table's column of patients or lesions, which no split may divide", role="data"
    )
    ignore_columns: str | None = setting(
        None, "the table's columns that only look like groups or splits, as a,b", role="data"
    )
    layout: str = setting(
        "auto",
        "what the top folders are: classes, splits, or above the classes; flat ignores all folders",
        role="data",
        choices=("auto", "classes", "splits", "nested", "flat"),
    )
    no_data: float | None = setting(
        None, "a pixel value that marks missing data, in files of over 8 bits", role="data"
    )
    white: float | None = setting(
        None,
        "the value that is white in files of over 8 bits, for a run that was trained on 8",
        role="data",
        low=0,
        open_ends=True,
    )
    centre_crop: bool = setting(
        False, "keep an image's central square, in place of squeezing all of it", role="data"
    )
    mask_background: str | None = setting(
        None,
        "the values of a label image that are no object, as 2,3 or #ffffff; unset, 0",
        role="data",
    )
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
        "channel",
        "the mean and standard deviation: the data's by channel or by pixel, or ImageNet's",
        choices=("channel", "pixel", "imagenet"),
    )
    crop_area: float = setting(0.2, "the smallest crop, as a share of the image", low=0.01, high=1)
    flip: bool = setting(True, "mirror half of the images")
    colour_jitter: float = setting(
        0.0, "how far brightness, contrast, saturation and hue may change", low=0, high=1
    )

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
        True,
        "predict a hidden patch's pattern alone, without its brightness and contrast",
        elsewhere="refused",
    )
    mask_per: str = setting(
        "batch",
        "draw one component mask for each of these",
        choices=("batch", "image"),
        elsewhere="refused",
    )
    components: int | None = setting(
        None,
        "mask among this many leading components; unset, among all",
        low=2,
        elsewhere="refused",
    )
    gamma: float = setting(
        1.0,
        "a kernel's γ, as a multiple of scikit-learn's default",
        low=0.01,
        high=100,
        elsewhere="ignored",
    )
    drop_patches: float = setting(
        0.0,
        "the share of the patches to drop, on top of the hidden components",
        low=0,
        high=0.95,
        elsewhere="refused",
    )
    edge_weight: float = setting(0.0, "the weight of the loss on the image's Gabor features", low=0)
    view_weight: float = setting(
        0.0, "the weight of a contrastive loss between two views of each image", low=0
    )

    object_ratio: float = setting(
        0.5,
        "the share of an image's objects to hide, and at least one",
        low=0.01,
        high=1,
        elsewhere="refused",
    )
    mask_style: str = setting(
        "mixed",
        "hide an object's outline, its box, or either at random",
        choices=STYLES,
        elsewhere="refused",
    )
    patch_weight: float = setting(
        1.0, "the weight of the mean error of the hidden patches", low=0, elsewhere="refused"
    )
    object_weight: float = setting(
        1.0, "λ₁, the weight of the mean error of the hidden objects", low=0, elsewhere="refused"
    )
    gan_weight: float = setting(
        0.0, "λ₂, the weight of a discriminator's loss", low=0, elsewhere="refused"
    )
    codebook_size: int = setting(
        512, "the number of VQ codes", low=2, high=16_384, elsewhere="ignored"
    )
    tokenizer_steps: int = setting(
        2000, "the steps that train the VQGAN", low=1, elsewhere="ignored"
    )

    patch_size: int | None = setting(
        8, "a patch's side in pixels; unset, an eighth of the image's", low=1, high=128
    )
    width: int = setting(192, "the encoder's width", low=4, high=4096)
    depth: int = setting(12, "the encoder's layers", low=1, high=64)
    heads: int = setting(3, "the encoder's attention heads", low=1, high=64)
    decoder_width: int = setting(192, "the decoder's width", low=4, high=4096)
    decoder_depth: int = setting(8, "the decoder's layers", low=1, high=64)
    decoder_heads: int = setting(3, "the decoder's attention heads", low=1, high=64)
    init: str = setting(
        "xavier",
        "how the matrices start; normal has a standard deviation of 0.02",
        choices=("xavier", "normal"),
    )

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
        None, "AdamW's peak learning rate; unset, 1.5e-4 × batch_size / 256", low=0, open_ends=True
    )
    muon_lr: float = setting(3e-3, "Muon's peak learning rate", low=0, open_ends=True)
    weight_decay: float = setting(0.05, "decoupled weight decay", low=0)
    decay_all: bool = setting(False, "decay the biases, norms and tokens as well as the matrices")
    warmup: float = setting(0.05, "the share of the run spent warming up", low=0, high=0.9)
    warmup_shape: str = setting(
        "linear", "how the learning rate rises", choices=("linear", "exponential")
    )
    clip_grad: float | None = setting(None, "the largest gradient norm", low=0, open_ends=True)
    seed: int = setting(0, "decides the weights, order, crops and masks", low=0, high=2**32 - 1)
    init_from: str | None = setting(
        None,
        "take the weights, shape and preprocessing of a run, or of an MAE such as "
        "facebook/vit-mae-base",
    )

    pooling: str = setting(
        "cls",
        "how tokens become a vector; on validation, auto picks from cls and mean, search from all",
        role="evaluation",
        choices=(*POOLINGS, "auto", *WIDE_POOLINGS, "search"),
    )
    probes: str = setting(
        "all",
        "every probe and baseline, or the default linear probe alone, which is enough for tuning",
        role="evaluation",
        choices=("all", "linear"),
    )
    probe_epochs: int = setting(100, "epochs of the MLP probe", role="evaluation", low=1)
    probe_crops: bool = setting(
        False,
        "fit the SGD probe on new crops in each of its 100 epochs, as the authors do; this is slow",
        role="evaluation",
    )
    curve: bool = setting(
        False, "also probe the snapshots on validation; this keeps them too", role="evaluation"
    )
    label_curve: bool = setting(
        False, "also probe with only a few labels for each class", role="evaluation"
    )
    compare: str | None = setting(
        None,
        "download this timm model, and probe it frozen: alone, and joined to ours",
        role="evaluation",
    )
    compare_size: int | None = setting(
        None,
        "pixels a side for that model; unset, its own, or 224 for DINOv2 as its authors probe it",
        role="evaluation",
        low=8,
        high=1024,
    )
    score_test: bool = setting(
        True, "score the test split; turn this off while tuning", role="evaluation"
    )

    device: str = setting("auto", "auto, cpu, cuda or cuda:N", role="runtime")
    precision: str = setting(
        "auto",
        "the number format; auto is bf16 where the hardware has it, or fp16 on older GPUs",
        role="runtime",
        choices=("auto", "bf16", "fp16", "fp32"),
    )
    micro_batch: int | None = setting(
        None, "add up a step's gradient from passes of this many images", role="runtime", low=1
    )
    compile: bool = setting(
        False, "compile a step that has no fused kernels; needs a C++ compiler", role="runtime"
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
        # As from `as_dict` or a record, whose preset may have gained values since.
        whole = given.keys() >= DEFAULTS.keys() - ADDED
        given = DEFAULTS | given if whole else given
        values = _derive(given)
        for name, value in values.items():
            object.__setattr__(self, name, value)
        _check_taken(given, values)
        object.__setattr__(self, "given", _fewest(values) if whole else given)
        self._check_together()
        self.objective.check(self)

    def _identity(self) -> tuple[Any, ...]:
        """A rate that follows the batch size is not the same as a fixed one of equal value."""
        follows = (PRESETS[self.preset] | self.given).get("lr") is None
        return (*self.as_dict().values(), follows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _check_together(self) -> None:
        for prefix in ("", "decoder_"):
            width, heads = getattr(self, f"{prefix}width"), getattr(self, f"{prefix}heads")
            if width % 4 or width % heads:
                raise PmaeError(
                    f"{prefix}width ({width}) must be a multiple of 4 and of "
                    f"{prefix}heads ({heads})."
                )
        if not re.fullmatch(
            r"(?i)(\d+|#[\da-f]{6})([, ]+(\d+|#[\da-f]{6}))*", self.mask_background or "0"
        ):
            raise PmaeError(
                f"mask_background must be as 2,3 or #ffffff, not {self.mask_background!r}."
            )
        if self.compare and self.probes != "all":
            raise PmaeError("compare adds a baseline, and so needs probes 'all'.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise PmaeError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")

    @property
    def objective(self) -> Any:
        """The subclass of `Objective` that `masking` names."""
        return objective_of(self.masking)

    @property
    def background(self) -> list[int]:
        """`mask_background` as numbers. A grey is its level too, which a grey mask would have."""
        words = (self.mask_background or "0").replace(",", " ").split()
        values = [int(word[1:], 16) if word[0] == "#" else int(word) for word in words]
        return values + [value & 255 for value in values if value % 0x010101 == 0]

    @property
    def hides_patches(self) -> bool:
        """As opposed to the components of a basis."""
        return bool(self.objective.hides_patches)

    @property
    def views(self) -> int:
        """Of each image in a step."""
        return 2 if self.view_weight else 1

    @property
    def grid(self) -> int:
        """Patches a side."""
        assert self.image_size is not None, "resolve the config against the data first"
        return self.image_size // self.patch

    @property
    def patches(self) -> int:
        return self.grid**2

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
        """This config with `changes`. What the caller set stays, and what was derived follows."""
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
        return {name: getattr(self, name) for name in rules(Config)}

    def deciding(self, role: Role) -> dict[str, Any]:
        """The values of one role that decide a result, without those that are neutral."""
        idle = {"budget", "most_epochs"} | ({"muon_lr"} if self.optimizer != "muon" else set())
        idle |= self.objective.idle(self) | _not_taken(self.objective, "ignored")
        idle |= {"probe_epochs", "probe_crops", "label_curve"} if self.probes == "linear" else set()
        return {
            name: value
            for name, value in self.of_role(role).items()
            if name not in idle and value != getattr(Config, name)
        }


DEFAULTS: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(Config)}


def _not_taken(objective: Any, elsewhere: str) -> set[str]:
    optional = {name for name, rule in rules(Config).items() if rule.elsewhere == elsewhere}
    return optional - set(objective.settings)


def _fixed_by(objective: Any, target: str) -> dict[str, Any]:
    """The values that `objective` leaves no choice in."""
    fixed = {name: getattr(Config, name) for name in sorted(_not_taken(objective, "refused"))}
    if target not in objective.targets:
        fixed["target"] = objective.targets[0]
    return fixed | objective.fixed


def _derive(given: dict[str, Any]) -> dict[str, Any]:
    """Every value: the caller's, or else the objective's, the preset's or the default."""
    values = DEFAULTS | PRESETS[given.get("preset", Config.preset)] | given
    objective = objective_of(values["masking"])
    values |= _fixed_by(objective, values["target"])
    if "budget" in given and "epochs" not in given:
        values["epochs"] = None
    if values["ratio"] is None:
        values["ratio"] = objective.default_ratio
    if values["lr"] is None:
        values["lr"] = 1.5e-4 * values["batch_size"] / 256
    return values


def _check_taken(given: dict[str, Any], values: dict[str, Any]) -> None:
    """An objective's fixed values override a preset, and not a caller."""
    for name, value in given.items():
        if value is not None and value != values[name]:
            others = dict.fromkeys(map(objective_of, MASKINGS))
            takers = [o.kind for o in others if _fixed_by(o, value).get(name, value) == value]
            raise PmaeError(
                f"{name}={value!r} applies to {' or '.join(dict.fromkeys(takers))} masking, not "
                f"to masking={values['masking']!r}. Leave it out."
            )


def _fewest(values: dict[str, Any]) -> dict[str, Any]:
    """Those of `values` from which the rest follow, so that `replace` derives the rest anew."""
    given = values | {"lr": None} if _derive(values | {"lr": None}) == values else values
    # An unset target of a second stage would be that of its first.
    kept = ("target", "normalise_target") if values["init_from"] else ()
    for name in reversed(values):
        fewer = {other: value for other, value in given.items() if other != name}
        if name not in kept and _derive(fewer) == values:
            given = fewer
    return given


def names_of_role(*roles: Role) -> list[str]:
    return [name for name, rule in rules(Config).items() if rule.role in roles]


OF_PROBE = [
    *(name for name in names_of_role("data", "evaluation") if name not in OF_OUR_ENCODER),
    *("image_size", "limit", "seed", "device"),
]


@dataclass(frozen=True)
class FinetuneConfig:
    """Fine-tuning, by default as in Zhong et al. (2025). The defaults are neutral values."""

    epochs: int = setting(20, "passes over the labelled images", low=1, high=100_000)
    batch_size: int = setting(1024, "images in a step", low=1)
    base_lr: float = setting(
        1e-3, "AdamW's peak learning rate for 256 images", low=0, open_ends=True
    )
    weight_decay: float = setting(0.05, "decoupled weight decay", low=0)
    layer_decay: float = setting(
        0.75, "a layer's learning rate over the next one's", low=0.01, high=1
    )
    drop_path: float = setting(0.1, "the chance of skipping the last block", low=0, high=0.9)
    mixup: float = setting(0.8, "the parameter of mixup's beta distribution; 0 for none", low=0)
    warmup: float = setting(0.25, "the share of the run spent warming up", low=0, high=0.9)
    crop_area: float = setting(0.2, "the smallest crop, as a share of the image", low=0.01, high=1)
    flip: bool | None = setting(
        None, "mirror half of the images, which pmae finetune does only if this is true"
    )
    from_scratch: bool = setting(False, "start from random weights, as a baseline")
    seed: int = setting(0, "decides the order, crops and mixing", low=0, high=2**32 - 1)

    version: ClassVar[int] = 1  # raise this when a change to `FineTuner` changes its results

    def key(self, fingerprint: str) -> str:
        """Identifies fine-tuning on that data, by the values that are not neutral."""
        values = {name: v for name, v in asdict(self).items() if v != getattr(FinetuneConfig, name)}
        return digest([fingerprint, values | raised(finetune=self.version)])


@dataclass(frozen=True)
class SegmentConfig:
    """How `segment` makes masks."""

    model: str = setting("", "a SAM's name on the Hugging Face Hub, or its folder")
    points: int = setting(16, "prompt it with a grid of this many points a side", low=1, high=64)
    quality: float = setting(0.8, "keep masks whose overlap it puts above this", low=0, high=1)
    stability: float = setting(
        0.9, "keep masks that stay this much the same as the threshold moves", low=0, high=1
    )
