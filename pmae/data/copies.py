"""Copies of a picture that were saved at another quality, size or format.

As in a perceptual hash, an image's lowest frequencies find its likely copies. Those are then
compared as thumbnails, since a hash alone cannot tell a copy from a similar image.
"""

import numpy as np
import scipy
import torch
import torch.nn.functional as F

from pmae.data.resize import LUMA

SIDE, COLOUR_SIDE = 16, 4  # JPEG keeps less of the colour
CANDIDATES, CROWD = 12, 8
# A copy differs by less than this share both of the picture's own contrast, and of its distance to
# the CROWD-th nearest. So images that are all alike, as from a fixed camera, stay distinct.
CLOSE = 0.25
EVEN = 6  # and nowhere by more than this many times its mean difference, as at a small defect
AT_ONCE = 2048


def _thumbnails(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The brightness [N, SIDE, SIDE], and each channel's coarse difference from it."""
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2).float()
    small = F.adaptive_avg_pool2d(pixels, SIDE)
    weights = torch.from_numpy(LUMA) if small.shape[1] == 3 else None
    grey = small.mean(dim=1) if weights is None else small.movedim(1, 3) @ weights
    return grey.numpy(), F.avg_pool2d(small - grey[:, None], SIDE // COLOUR_SIDE).flatten(1).numpy()


def shared_digests(images: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """For each image [N, S, S, C], the lowest digest among its copies."""
    distinct, firsts, inverse = np.unique(digests, return_index=True, return_inverse=True)
    if len(distinct) < 2:
        return digests
    count = max(1, AT_ONCE * 32**2 // images.shape[1] ** 2)
    parts = [_thumbnails(images[firsts[at : at + count]]) for at in range(0, len(firsts), count)]
    grey, colour = map(np.concatenate, zip(*parts, strict=True))
    coarse = scipy.fft.dctn(grey, axes=(1, 2), norm="ortho")[:, :3, :3].reshape(len(grey), -1)
    coarse = np.column_stack([coarse, SIDE * colour.reshape(len(grey), -1, COLOUR_SIDE**2).mean(2)])
    nearest = range(1, 1 + min(1 + CANDIDATES, len(grey)))  # the first is mostly the image itself
    near = scipy.spatial.KDTree(coarse).query(coarse, nearest, eps=6, workers=-1)[1]
    values, pairs = np.column_stack([grey.reshape(len(grey), -1), colour]), []
    for at in range(0, len(values), AT_ONCE):
        own, others = values[at : at + AT_ONCE], near[at : at + AT_ONCE]
        gaps = (torch.from_numpy(values[others]) - torch.from_numpy(own)[:, None]).abs_()
        mean, most = (gaps.norm(dim=2) / gaps.shape[2] ** 0.5).numpy(), gaps.amax(dim=2).numpy()
        limit = own[:, : SIDE**2].std(axis=1)
        if others.shape[1] > CROWD:
            limit = np.minimum(limit, np.sort(mean, axis=1)[:, CROWD])
        rows, places = np.nonzero((mean < CLOSE * limit[:, None]) & (most <= EVEN * mean + 2))
        pairs.append(np.stack([at + rows, others[rows, places]]))
    ends = np.concatenate(pairs, axis=1)
    links = scipy.sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(len(values),) * 2)
    groups = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    return distinct[np.unique(groups, return_index=True)[1]][groups][inverse]
