"""The settings of the commands that are not pre-training. Reading them loads no PyTorch."""

from dataclasses import asdict, dataclass

from pmae.files import digest
from pmae.settings import setting


@dataclass(frozen=True)
class Recipe:
    """Fine-tuning, by default as in Zhong et al. (2025). The defaults are neutral values."""

    epochs: int = setting(20, "passes over the labelled images", low=1, high=100_000)
    batch_size: int = setting(1024, "images in a step", low=1)
    base_lr: float = setting(1e-3, "AdamW's peak rate for 256 images", low=0, open_ends=True)
    weight_decay: float = setting(0.05, "decoupled weight decay", low=0)
    layer_decay: float = setting(0.75, "a layer's rate over the next one's", low=0.01, high=1)
    drop_path: float = setting(0.1, "the chance of skipping the last block", low=0, high=0.9)
    mixup: float = setting(0.8, "the parameter of mixup's beta distribution; 0 for none", low=0)
    warmup: float = setting(0.25, "the share of the run spent warming up", low=0, high=0.9)
    crop_area: float = setting(0.2, "the smallest crop, as a share of the image", low=0.01, high=1)
    from_scratch: bool = setting(False, "start from random weights, as a baseline")
    seed: int = setting(0, "decides the order, crops and mixing", low=0, high=2**32 - 1)

    def key(self, fingerprint: str) -> str:
        """Identifies fine-tuning on that data, by the values that are not neutral."""
        values = {name: v for name, v in asdict(self).items() if v != getattr(Recipe, name)}
        return digest([fingerprint, values])


@dataclass(frozen=True)
class Segmenting:
    """How `segment` makes masks."""

    model: str = setting("", "a SAM's name on the Hugging Face Hub, or its folder")
    points: int = setting(16, "prompt it with a grid of this many points a side", low=1, high=64)
    quality: float = setting(0.8, "keep masks whose overlap it puts above this", low=0, high=1)
    stability: float = setting(
        0.9, "keep masks that stay this much the same as the threshold moves", low=0, high=1
    )
