import numpy as np
import pytest
import scipy.stats
import torch
from helpers import CPU
from PIL import Image
from torchvision.transforms import RandomResizedCrop

from pmae.data.batches import crop_images, crop_masks, draw_boxes
from pmae.randomness import Draws, Stream


def boxes(count, area=0.2, flip=True):
    return draw_boxes(Draws(0, Stream.STEP, 0, CPU), count, area, flip)


def by_pillow(plane, box, resample):
    top, left, height, width = (box.double() * len(plane)).tolist()
    corners = np.clip([min(left, left + width), top, max(left, left + width), top + height], 0, 24)
    resized = np.asarray(Image.fromarray(plane).resize(plane.shape, resample, tuple(corners)))
    return resized[:, ::-1] if width < 0 else resized


def test_crops_and_flips_agree_with_pillow():
    generator = torch.Generator().manual_seed(0)
    images, drawn = torch.rand(20, 2, 24, 24, generator=generator), boxes(20)
    masks = torch.randint(9, (20, 24, 24), generator=generator, dtype=torch.uint8)
    cropped, moved = crop_images(images, drawn), crop_masks(masks, drawn)
    for index, box in enumerate(drawn):
        expected = by_pillow(images[index, 1].numpy(), box, Image.Resampling.BICUBIC).clip(0, 1)
        np.testing.assert_allclose(cropped[index, 1], expected, atol=1e-4)
        expected = by_pillow(masks[index].numpy(), box, Image.Resampling.NEAREST)
        np.testing.assert_array_equal(moved[index], expected)


def test_boxes_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    image = torch.empty(1, 1000, 1000)
    theirs = [RandomResizedCrop.get_params(image, (0.2, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    ours = boxes(3000, flip=False).numpy()
    for mine, reference in zip(ours.T, np.array(theirs).T / 1000, strict=True):
        assert scipy.stats.ks_2samp(mine, reference).pvalue > 0.001
    assert (boxes(3000)[:, 3] < 0).float().mean() == pytest.approx(0.5, abs=0.03)


def test_no_crop_and_no_flip_is_the_identity():
    images = torch.rand(4, 3, 16, 16)
    torch.testing.assert_close(crop_images(images, boxes(4, area=1.0, flip=False)), images)
