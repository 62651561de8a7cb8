import re

import numpy as np
import pytest
import torch
from helpers import TINY

from pmae.config import Config
from pmae.data.batches import Batch
from pmae.model import Autoencoder, Encoder, sincos_positions, use_fused_attention
from pmae.objectives import PatchMasking
from pmae.optim import build_optimisers

RENAMED = {
    r"^encoder\.(cls_token)": r"vit.embeddings.\1",
    r"^encoder\.pos_embed": "vit.embeddings.position_embeddings",
    r"^encoder\.patch_embed\.proj": "vit.embeddings.patch_embeddings.projection",
    r"^encoder\.norm": "vit.layernorm",
    r"^encoder\.blocks": "vit.layers",
    r"^decoder\.blocks": "decoder.decoder_layers",
    r"^decoder\.(embed|norm)": r"decoder.decoder_\1",
    r"^decoder\.predict": "decoder.decoder_pred",
    r"\.norm1": ".layernorm_before",
    r"\.norm2": ".layernorm_after",
    r"\.attn\.proj": ".attention.o_proj",
}


def as_transformers(model):
    weights = {"decoder.decoder_pos_embed": model.decoder.positions}
    for name, weight in model.state_dict().items():
        for pattern, replacement in RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if ".attn.qkv" in name:
            for letter, part in zip("qkv", weight.chunk(3), strict=True):
                weights[name.replace("attn.qkv", f"attention.{letter}_proj")] = part
        else:
            weights[name] = weight
    return weights


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("channels", "ratio"), [(3, 0.75), (1, 0.4)])
def test_patch_masking_gives_the_loss_of_transformers_vit_mae(channels, ratio, fused):
    from transformers import ViTMAEConfig, ViTMAEForPreTraining

    torch.manual_seed(0)
    sizes = {"width": 48, "depth": 2, "decoder_width": 24, "decoder_depth": 2}
    config = Config(preset="paper", masking="patch", ratio=ratio, image_size=32, **sizes)
    ours = PatchMasking(config, channels)
    for weight in ours.parameters():
        weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad  # no zero biases
    use_fused_attention(ours, fused)
    theirs = ViTMAEForPreTraining(
        ViTMAEConfig(
            image_size=32,
            patch_size=8,
            num_channels=channels,
            hidden_size=48,
            num_hidden_layers=2,
            num_attention_heads=3,
            intermediate_size=192,
            decoder_hidden_size=24,
            decoder_num_hidden_layers=2,
            decoder_num_attention_heads=3,
            decoder_intermediate_size=96,
            layer_norm_eps=1e-6,
            mask_ratio=ratio,
            norm_pix_loss=True,
        )
    )
    theirs.load_state_dict(as_transformers(ours.model))
    images, noise = torch.randn(4, channels, 32, 32), torch.rand(4, 16)
    expected = theirs(images, noise=noise)
    kept = noise.argsort(dim=1)[:, : int((expected.mask[0] == 0).sum())]
    torch.testing.assert_close(ours.model(images, kept), expected.logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours(Batch(images), {"kept": kept}).loss, expected.loss)


def test_encode_is_timms_own_forward_pass():
    torch.manual_seed(0)
    encoder, images = Encoder(Config(**TINY, image_size=24), 2), torch.randn(3, 2, 24, 24)
    torch.testing.assert_close(encoder.encode(images), encoder.forward_features(images))


def test_positions_are_sines_and_cosines_of_column_and_row():
    codes = sincos_positions(3, 8)[0]
    row, column, rates = 1, 2, np.array([1, 0.01])
    waves = [wave(at * rates) for at in (column, row) for wave in (np.sin, np.cos)]
    np.testing.assert_allclose(codes[1 + 3 * row + column], np.concatenate(waves), atol=1e-6)
    assert not codes[0].any()


def test_the_released_preset_has_the_size_of_the_released_code():
    model = Autoencoder(Config(preset="released", image_size=32), 3)
    millions = [sum(w.numel() for w in part.parameters()) / 1e6 for part in model.children()]
    assert [round(count, 1) for count in millions] == [5.4, 25.4]


def test_the_authors_initialisation_and_decay():
    config = Config(preset="paper", depth=1, decoder_depth=1, init="normal", decay_all=True)
    model = Autoencoder(config.resolve(32, 100), 3)
    matrices = [w for name, w in model.named_parameters() if name.endswith("weight") and w.ndim > 1]
    assert all(abs(float(w.detach().std()) - 0.02) < 1e-3 for w in matrices)
    decayed, spared = build_optimisers(model, config, torch.float32)[0].param_groups
    assert decayed["weight_decay"] == 0.05 and not spared["params"]
