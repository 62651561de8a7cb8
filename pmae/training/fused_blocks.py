"""A stack of timm's `Block`s as one autograd function: 7 kernels a layer forward, and 7 backward.

The weights' gradients wait until the end, when one batched product serves all layers.
"""

from typing import Any

import torch
import triton
from torch import Tensor, nn

from pmae.training import kernels

LAYERS = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
Launch = tuple[tuple[int, ...], dict[str, int]]  # a kernel's grid, and its constants


class FusedBlocks:
    """Computes what `blocks` does, with its matrix products in `dtype`."""

    def __init__(self, blocks: nn.Sequential, dtype: torch.dtype) -> None:
        self.depth, self.dtype = len(blocks), dtype
        self.heads: Any = blocks.get_submodule("0.attn").num_heads

        def of_all(name: str) -> list[Tensor]:
            return [block.get_parameter(name) for block in blocks]

        kinds = [of_all(f"{layer}.{part}") for part in ("weight", "bias") for layer in LAYERS]
        self.masters = [weight for kind in kinds for weight in kind]
        # For each kind of layer, its weights and its biases in `dtype`, stacked over the blocks.
        stacks = [torch.stack(kind).detach().to(dtype) for kind in kinds]
        self.weights, self.biases = stacks[:4], stacks[4:]
        self.copies = [one for stack in stacks for one in stack]
        self.gains, self.shifts = (
            [block.get_parameter(f"norm{n}.{part}") for block in blocks for n in (1, 2)]
            for part in ("weight", "bias")
        )

    def __call__(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return _Function.apply(self, x.float(), *self.masters, *self.gains, *self.shifts)

    def _launches(self, shape: torch.Size, norm: dict[str, int]) -> tuple[Launch, Launch, Launch]:
        """Of attention, of a norm, and of a product with a GELU."""
        images, tokens, width = shape
        rows, padded, tile = images * tokens, max(16, triton.next_power_of_2(tokens)), kernels.TILE
        heads = {"N": tokens, "H": self.heads, "D": width // self.heads, "PADDED": padded}
        sizes = {"T": rows, "W": width}
        return (
            ((images * self.heads,), heads | {"num_warps": padded // 16}),
            (
                (triton.cdiv(rows, norm["ROWS"]),),
                sizes | norm | {"PADDED": triton.next_power_of_2(width)},
            ),
            ((4 * width // tile["COLUMNS"], triton.cdiv(rows, tile["ROWS"])), sizes | tile),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The output, and what `backward` needs."""
        torch._foreach_copy_(self.copies, self.masters)
        shape, x = x.shape, x.contiguous().flatten(0, 1)
        (rows, width), depth = x.shape, self.depth
        (heads, of_heads), (norms, of_norms), (tiles, of_tiles) = self._launches(
            shape, kernels.NORM
        )

        def empty(count: int, times: int = 1) -> Tensor:
            return x.new_empty(count, rows, times * width, dtype=self.dtype)

        residuals, normed = x.new_empty(2 * depth, rows, width), empty(2 * depth)
        qkv, mixed, wide, slopes = empty(depth, 3), empty(depth), empty(depth, 4), empty(depth, 4)
        branch, weights, biases = torch.zeros_like(x, dtype=self.dtype), self.weights, self.biases
        for index, (gain, shift) in enumerate(zip(self.gains, self.shifts, strict=True)):
            kernels.add_norm[norms](
                x, branch, gain, shift, residuals[index], normed[index], **of_norms
            )
            x, at = residuals[index], index // 2
            if index % 2 == 0:
                torch.addmm(biases[0][at], normed[index], weights[0][at].T, out=qkv[at])
                kernels.attention[heads](qkv[at], mixed[at], **of_heads)
                torch.addmm(biases[1][at], mixed[at], weights[1][at].T, out=branch)
            else:
                kernels.linear_gelu[tiles](
                    normed[index], weights[2][at], biases[2][at], wide[at], slopes[at], **of_tiles
                )
                torch.addmm(biases[3][at], wide[at], weights[3][at].T, out=branch)
        return (x + branch).view(shape), (residuals, normed, qkv, mixed, wide, slopes)

    def backward(self, d_out: Tensor, saved: tuple[Tensor, ...]) -> list[Tensor]:
        """The gradients of the input, the masters, the gains and the shifts."""
        residuals, normed, qkv, mixed, wide, slopes = saved
        shape, d_x = d_out.shape, d_out.clone(memory_format=torch.contiguous_format).flatten(0, 1)
        (rows, width), depth, weights = d_x.shape, self.depth, self.weights
        (heads, of_heads), (norms, of_norms), (tiles, of_tiles) = self._launches(
            shape, kernels.NORM_BACKWARD
        )
        # Entry i is for the branch that is added just before norm i.
        d_branches = normed.new_empty(2 * depth + 1, rows, width)
        d_qkv, d_wide = torch.empty_like(qkv), torch.empty_like(wide)
        norm_sums = d_x.new_empty(2 * depth, norms[0], 3, width)
        qkv_sums = d_x.new_empty(depth, shape[0], 3 * width)
        fc1_sums = d_x.new_empty(depth, tiles[1], 4 * width)
        d_branches[-1].copy_(d_x)
        d_last_bias = d_x.sum(dim=0)
        for index in reversed(range(2 * depth)):
            at, d_branch = index // 2, d_branches[index + 1]
            if index % 2:
                kernels.gelu_linear_backward[tiles](
                    d_branch, weights[3][at], slopes[at], d_wide[at], fc1_sums[at], **of_tiles
                )
                d_normed = d_wide[at] @ weights[2][at]
            else:
                kernels.attention_backward[heads](
                    qkv[at], d_branch @ weights[1][at], d_qkv[at], qkv_sums[at], **of_heads
                )
                d_normed = d_qkv[at] @ weights[0][at]
            outputs = d_x, d_branches[index], norm_sums[index]
            kernels.add_norm_backward[norms](
                residuals[index], d_normed, self.gains[index], *outputs, **of_norms
            )
        d_outputs = d_qkv, d_branches[1::2], d_wide, d_branches[2::2]
        inputs = normed[0::2], mixed, normed[1::2], wide
        d_weights = [torch.bmm(d.mT, x).float() for d, x in zip(d_outputs, inputs, strict=True)]
        d_gains, d_shifts, d_added = norm_sums.sum(dim=1).unbind(dim=1)
        d_biases = qkv_sums.sum(1), d_added[1::2], fc1_sums.sum(1), [*d_added[2::2], d_last_bias]
        stacks: Any = *d_weights, *d_biases, d_gains, d_shifts
        return [d_x.view(shape), *(one for stack in stacks for one in stack)]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, blocks: FusedBlocks, x: Tensor, *weights: Tensor) -> Tensor:
        out, saved = blocks.forward(x)
        ctx.blocks = blocks
        ctx.save_for_backward(*saved)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.blocks.backward(d_out, ctx.saved_tensors)
