"""The peer: PMAE as it is built from `transformers`' ViT-MAE and a torchvision DataLoader.

The authors' code is made of the same parts. This is our own assembly of them, and not their code.
"""

import itertools
import os
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from transformers import ViTMAEConfig, ViTMAEForPreTraining

from pmae.bases import obtain_basis
from pmae.config import Config
from pmae.data.preprocessing import Normaliser, Subset
from pmae.device import autocast, compute_dtype
from pmae.objectives.base import normalise_patches
from pmae.optim import BETAS
from pmae.randomness import Draws, Stream
from pmae.transforms.components import draw_hidden


class _Crops(Dataset[Tensor]):
    def __init__(self, config: Config, train: Subset) -> None:
        self.images, self.rows = train.data.images, train.rows
        bicubic = transforms.InterpolationMode.BICUBIC
        crop = transforms.RandomResizedCrop(
            train.data.size, (config.crop_area, 1), interpolation=bicubic
        )
        self.transform = transforms.Compose(
            [
                transforms.ToPILImage(),
                crop,
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(self.images[self.rows[index]])


class Peer:
    """Steps with `config`'s model and precision, one mask for a batch, and the pixel target.

    With `compile` it is at its best: compiled with CUDA graphs, and with no loader to wait for.
    """

    def __init__(self, config: Config, train: Subset, attention: str) -> None:
        assert config.lr is not None
        shape = {
            "image_size": config.image_size,
            "patch_size": config.patch,
            "num_channels": train.data.channels,
            "hidden_size": config.width,
            "intermediate_size": 4 * config.width,
            "num_hidden_layers": config.depth,
            "num_attention_heads": config.heads,
            "decoder_hidden_size": config.decoder_width,
            "decoder_intermediate_size": 4 * config.decoder_width,
            "decoder_num_hidden_layers": config.decoder_depth,
            "decoder_num_attention_heads": config.decoder_heads,
        }
        theirs = ViTMAEConfig.from_dict(shape | {"mask_ratio": 0.0}, attn_implementation=attention)
        self.config, self.device, self.step = config, train.device, 0
        self.dtype = compute_dtype(self.device, config.precision)
        self.model = torch.nn.Module.to(ViTMAEForPreTraining(theirs), self.device)
        self.optimiser = torch.optim.AdamW(
            self.model.parameters(), config.lr, BETAS, weight_decay=config.weight_decay, fused=True
        )
        self.basis = obtain_basis("pca", train, config.components)
        self.normalise = Normaliser(train.preprocessing).to(self.device)
        # On a CPU, workers would only take cores from the step, or from the next one to be timed.
        cuda = self.device.type == "cuda"
        loader = DataLoader(
            _Crops(config, train),
            min(config.batch_size, len(train)),
            shuffle=True,
            drop_last=True,
            num_workers=min(8, os.cpu_count() or 1) if cuda else 0,
            pin_memory=cuda,
            persistent_workers=cuda,
        )
        self.batches: Iterator[Tensor] = itertools.chain.from_iterable(itertools.repeat(loader))
        if config.compile:
            self.batches = itertools.cycle([next(self.batches).to(self.device)])
            self.model.compile(mode="reduce-overhead", dynamic=False)

    def train_step(self) -> None:
        config = self.config
        assert isinstance(config.ratio, float)
        images = self.normalise(next(self.batches).to(self.device, non_blocking=True))
        draws = Draws(config.seed, Stream.STEP, self.step, self.device)
        mask = draw_hidden(draws, 1, self.basis.shares, config.ratio)[0]
        vectors = self.basis.get_buffer("vectors")
        vectors = vectors * mask[:, None] if config.compile else vectors[mask]  # which would wait
        with autocast(self.device, self.dtype):
            hidden = (images.flatten(1) @ vectors.T @ vectors).view(images.shape).float()
            predicted = self.model(images - hidden).logits
        F.mse_loss(predicted.float(), normalise_patches(self.model.patchify(hidden))).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.step += 1
