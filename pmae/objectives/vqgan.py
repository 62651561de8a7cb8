"""A small VQGAN (Esser et al., 2021) that turns each patch into one code, trained once and cached.

Codes are short vectors of length 1 (Yu et al., 2022), and idle ones are restarted, so that most
of the codebook stays in use. There is no perceptual loss, which would need a pre-trained network.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint, cached_tensors
from pmae.config import Config
from pmae.console import progress
from pmae.data.batches import Batches, draw_boxes
from pmae.data.preprocessing import Normaliser, Subset
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest, raised
from pmae.objectives.adversary import Discriminator
from pmae.optim import BETAS
from pmae.randomness import Draws, Stream, seeded
from pmae.schedule import schedule, set_rates

FORMAT_VERSION = 1
OF_TOKENIZER = ("codebook_size", "tokenizer_steps")
WIDTH, CODE_WIDTH = 64, 8
BATCH_SIZE, RATE, WARMUP = 32, 2e-3, 0.05
COMMITMENT = 0.25
GAN_WEIGHT, GAN_FROM = 0.05, 0.5  # the discriminator joins once there is something to judge
RESTART_EVERY, RESTART_UNTIL = 25, 0.75  # steps, and a share of the training


class Residual(nn.Module):
    def __init__(self, kernel: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(WIDTH, WIDTH, kernel, padding="same"),
            nn.GELU(),
            nn.Conv2d(WIDTH, WIDTH, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Tokenizer(nn.Module):
    """A code depends on its own patch alone. Turning codes back into pixels uses the neighbours."""

    version = 1  # raise this when a change to this file changes the codes

    def __init__(self, config: Config, channels: int) -> None:
        super().__init__()
        size = config.patch
        self.encoder = nn.Sequential(
            nn.Conv2d(channels, WIDTH, size, stride=size),
            Residual(1),
            nn.Conv2d(WIDTH, CODE_WIDTH, 1),
        )
        self.codebook = nn.Parameter(F.normalize(torch.randn(config.codebook_size, CODE_WIDTH)))
        self.decoder = nn.Sequential(
            nn.Conv2d(CODE_WIDTH, WIDTH, 1),
            Residual(3),
            Residual(3),
            nn.Conv2d(WIDTH, channels * size**2, 1),
            nn.PixelShuffle(size),
        )

    def _vectors(self, images: Tensor) -> Tensor:
        return F.normalize(self.encoder(images).flatten(2).mT, dim=-1)

    def _nearest(self, vectors: Tensor) -> Tensor:
        return (vectors @ F.normalize(self.codebook).T).argmax(dim=-1)

    def _decode(self, vectors: Tensor) -> Tensor:
        side = round(vectors.shape[1] ** 0.5)
        return self.decoder(vectors.mT.unflatten(2, (side, side)))

    def codes(self, images: Tensor) -> Tensor:
        """Codes [B, L] of normalised images [B, C, S, S]. In bf16, rounding would change them."""
        with torch.autocast(images.device.type, enabled=False):
            return self._nearest(self._vectors(images))

    def images(self, codes: Tensor) -> Tensor:
        return self._decode(F.normalize(self.codebook)[codes])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The images after a round trip, its loss, and each patch's vector and code."""
        vectors = self._vectors(images)
        codes = self._nearest(vectors.detach())
        chosen = F.embedding(codes, F.normalize(self.codebook))
        restored = self._decode(vectors + (chosen - vectors).detach())  # the gradient goes through
        pull = F.mse_loss(chosen, vectors.detach())
        commitment = F.mse_loss(vectors, chosen.detach())
        loss = F.mse_loss(restored, images) + pull + COMMITMENT * commitment
        return restored, loss, vectors.detach(), codes

    @torch.no_grad()
    def describe(self, held_out: Subset) -> dict[str, Any]:
        """How much of the codebook these images use, and what a round trip loses of them."""
        undo = Normaliser(held_out.preprocessing).to(held_out.device).undo
        counts, errors = torch.zeros(len(self.codebook)), torch.zeros(3)
        for images in held_out.chunks():
            codes = self.codes(images)
            restored = self.images(codes)
            counts += codes.flatten().bincount(minlength=len(counts)).cpu()
            parts = (restored - images, images, 255 * (undo(restored) - undo(images)))
            errors += torch.stack([part.square().mean() for part in parts]).cpu() * len(images)
        return {
            "images": len(held_out),
            "codes": len(counts),
            "codes_used": int(counts.count_nonzero()),
            "perplexity": float(torch.special.entr(counts / counts.sum()).sum().exp()),
            "round_trip_error": float(errors[0] / errors[1].clamp(min=1e-12)),
            "rmse": float((errors[2] / len(held_out)).sqrt()),
        }


def _fit(tokenizer: Tokenizer, config: Config, train: Subset) -> None:
    """Like a basis, the tokenizer is the same for every seed."""
    device, steps = train.device, config.tokenizer_steps
    with seeded(0, Stream.TOKENIZER, 1):
        discriminator = Discriminator(train.data.channels).to(device)
    weights = [*tokenizer.parameters(), *discriminator.parameters()]
    optimiser = torch.optim.Adam(weights, RATE, BETAS, fused=True)
    batches = Batches(train.data, train.rows, BATCH_SIZE, 0, device)
    normalise = Normaliser(train.preprocessing).to(device)
    used = torch.zeros(config.codebook_size, dtype=torch.bool, device=device)
    with progress("Training the tokenizer", steps, "step") as bar:
        for step in range(steps):
            draws = Draws(0, Stream.TOKENIZER, step, device)
            boxes = draw_boxes(draws, batches.size, config.crop_area, config.flip)
            images = batches.fetch(batches.rows(step)).augmented(boxes, normalise).images
            restored, loss, vectors, codes = tokenizer(images)
            if step >= GAN_FROM * steps:
                loss = loss + GAN_WEIGHT * discriminator.loss(images, restored)
            loss.backward()
            set_rates([optimiser], schedule((step + 0.5) / steps, WARMUP))
            optimiser.step()
            optimiser.zero_grad()
            used[codes] = True
            if step % RESTART_EVERY == 0 and step < RESTART_UNTIL * steps:
                picks = (draws.uniform(len(used)) * codes.numel()).long()
                book = tokenizer.codebook.detach()
                book.copy_(book.where(used[:, None], vectors.flatten(0, 1)[picks]))
                used.zero_()
            bar.update()
    if not all(weight.isfinite().all() for weight in tokenizer.parameters()):
        raise PmaeError("The tokenizer's weights turned NaN. Use another tokenizer_steps.")


def tokenizer_version() -> int:
    """A discriminator trains the tokenizer, so a change to either makes another one."""
    return Tokenizer.version + Discriminator.version - 1


def obtain_tokenizer(config: Config, train: Subset, stored: Checkpoint | None = None) -> Tokenizer:
    """A frozen tokenizer: the one in `stored`, or the cached one of these images, or a new one."""
    with seeded(0, Stream.TOKENIZER):
        tokenizer = Tokenizer(config, train.data.channels).to(train.device)
    if stored and stored.has_weights("tokenizer."):
        stored.load_weights(tokenizer, "tokenizer.")
        return tokenizer.requires_grad_(False)
    options = [getattr(config, name) for name in (*OF_TOKENIZER, "patch", "crop_area", "flip")]
    versions = raised(tokenizer=tokenizer_version()).values()
    key = digest([FORMAT_VERSION, *train.identity, options, *versions])
    path = cache_folder() / "tokenizers" / f"{key}.safetensors"

    def fit() -> dict[str, Tensor]:
        _fit(tokenizer, config, train)
        return tokenizer.state_dict()

    tokenizer.load_state_dict(cached_tensors(path, FORMAT_VERSION, fit))
    return tokenizer.requires_grad_(False)
