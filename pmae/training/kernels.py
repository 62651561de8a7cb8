"""Triton kernels for a narrow transformer on short sequences, where memory traffic is the cost.

Each backward kernel also leaves its share of the bias gradients, which would otherwise take a
second pass over the same tensor. With TRITON_INTERPRET=1 they run on a CPU, in fp32.

Shapes: N tokens in an image, T in a batch, W width, and H heads of D values.
"""

import triton
import triton.language as tl

# The best of ten launch shapes on an H100. ROWS counts the tokens of one program.
NORM = {"ROWS": 4, "num_warps": 4}
NORM_BACKWARD = {"ROWS": 8, "AT_ONCE": 2, "num_warps": 1}
TILE = {"ROWS": 64, "COLUMNS": 128, "DEPTH": 64, "num_warps": 4, "num_stages": 3}  # with a GELU


@triton.jit
def _attention_weights(q: tl.tensor, k: tl.tensor, real: tl.tensor, D: tl.constexpr) -> tl.tensor:
    scores = tl.dot(q, tl.trans(k)) * (1.4426950408889634 / D**0.5)
    scores = tl.where(real[None, :], scores, float("-inf"))
    odds = tl.exp2(scores - tl.max(scores, axis=1)[:, None])
    return odds / tl.sum(odds, axis=1)[:, None]


@triton.jit
def attention(
    qkv: tl.tensor,
    out: tl.tensor,
    N: tl.constexpr,
    H: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """One image and head. PyTorch's fused kernels would pad its 17 tokens to 64 or 128."""
    image, head = tl.program_id(0) // H, tl.program_id(0) % H
    tokens = tl.arange(0, PADDED)
    real = tokens < N
    rows, columns = (image * N + tokens)[:, None], (head * D + tl.arange(0, D))[None, :]
    at = rows * (3 * H * D) + columns
    q = tl.load(qkv + at, real[:, None], 0.0)
    k = tl.load(qkv + at + H * D, real[:, None], 0.0)
    v = tl.load(qkv + at + 2 * H * D, real[:, None], 0.0)
    mixed = tl.dot(_attention_weights(q, k, real, D).to(v.dtype), v)
    tl.store(out + rows * (H * D) + columns, mixed.to(v.dtype), real[:, None])


@triton.jit
def attention_backward(
    qkv: tl.tensor,
    d_out: tl.tensor,
    d_qkv: tl.tensor,
    sums: tl.tensor,
    N: tl.constexpr,
    H: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    image, head = tl.program_id(0) // H, tl.program_id(0) % H
    tokens, own = tl.arange(0, PADDED), head * D + tl.arange(0, D)
    real = tokens < N
    rows = (image * N + tokens)[:, None]
    at = rows * (3 * H * D) + own[None, :]
    q = tl.load(qkv + at, real[:, None], 0.0)
    k = tl.load(qkv + at + H * D, real[:, None], 0.0)
    v = tl.load(qkv + at + 2 * H * D, real[:, None], 0.0)
    d_mixed = tl.load(d_out + rows * (H * D) + own[None, :], real[:, None], 0.0)
    weights = _attention_weights(q, k, real, D)
    d_v = tl.dot(tl.trans(weights.to(v.dtype)), d_mixed)
    d_weights = tl.dot(d_mixed, tl.trans(v))
    d_scores = weights * (d_weights - tl.sum(weights * d_weights, axis=1)[:, None])
    d_scores = (d_scores * (1 / D**0.5)).to(q.dtype)
    d_q, d_k = tl.dot(d_scores, k), tl.dot(tl.trans(d_scores), q)
    tl.store(d_qkv + at, d_q.to(q.dtype), real[:, None])
    tl.store(d_qkv + at + H * D, d_k.to(q.dtype), real[:, None])
    tl.store(d_qkv + at + 2 * H * D, d_v.to(q.dtype), real[:, None])
    sums += image * (3 * H * D) + own
    tl.store(sums, tl.sum(d_q, axis=0))
    tl.store(sums + H * D, tl.sum(d_k, axis=0))
    tl.store(sums + 2 * H * D, tl.sum(d_v, axis=0))


@triton.jit
def _standardised(x: tl.tensor, inside: tl.tensor, W: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    centred = tl.where(inside, x - tl.sum(x, axis=1)[:, None] * (1 / W), 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=1)[:, None] * (1 / W) + 1e-6)
    return centred * scale, scale


@triton.jit
def add_norm(
    before: tl.tensor,
    branch: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    after: tl.tensor,
    out: tl.tensor,
    T: tl.tensor,
    W: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """after = before + branch, in fp32, and out = LayerNorm(after)."""
    rows, columns = (
        tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None],
        tl.arange(0, PADDED)[None, :],
    )
    at, inside = rows * W + columns, (rows < T) & (columns < W)
    x = tl.load(before + at, inside, 0.0) + tl.load(branch + at, inside, 0.0).to(tl.float32)
    tl.store(after + at, x, inside)
    unit, _ = _standardised(x, inside, W)
    y = unit * tl.load(gain + columns, columns < W, 0.0) + tl.load(bias + columns, columns < W, 0.0)
    tl.store(out + at, y.to(out.dtype.element_ty), inside)


@triton.jit
def add_norm_backward(
    after: tl.tensor,
    d_out: tl.tensor,
    gain: tl.tensor,
    d_x: tl.tensor,
    d_branch: tl.tensor,
    sums: tl.tensor,
    T: tl.tensor,
    W: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    AT_ONCE: tl.constexpr,
) -> None:
    """Adds the norm's gradient to `d_x`. `sums` are for its gain, its bias and the branch's."""
    across = tl.arange(0, PADDED)
    columns, gains = across[None, :], tl.load(gain + across, across < W, 0.0)[None, :]
    d_gain = tl.zeros((AT_ONCE, PADDED), tl.float32)
    d_bias, d_total = d_gain, d_gain
    for start in range(0, ROWS, AT_ONCE):
        rows = tl.program_id(0) * ROWS + start + tl.arange(0, AT_ONCE)[:, None]
        at, inside = rows * W + columns, (rows < T) & (columns < W)
        d_y, passed = (
            tl.load(d_out + at, inside, 0.0).to(tl.float32),
            tl.load(d_x + at, inside, 0.0),
        )
        unit, scale = _standardised(tl.load(after + at, inside, 0.0), inside, W)
        d_unit = d_y * gains
        shared = tl.sum(d_unit, axis=1)[:, None] + unit * tl.sum(d_unit * unit, axis=1)[:, None]
        total = tl.where(inside, passed + scale * (d_unit - shared * (1 / W)), 0.0)
        tl.store(d_x + at, total, inside)
        tl.store(d_branch + at, total.to(d_branch.dtype.element_ty), inside)
        d_gain, d_bias, d_total = d_gain + d_y * unit, d_bias + d_y, d_total + total
    sums += tl.program_id(0) * 3 * W + across
    tl.store(sums, tl.sum(d_gain, axis=0), across < W)
    tl.store(sums + W, tl.sum(d_bias, axis=0), across < W)
    tl.store(sums + 2 * W, tl.sum(d_total, axis=0), across < W)


@triton.jit
def linear_gelu(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    slope: tl.tensor,
    T: tl.tensor,
    W: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """out = GELU(x @ weight.T + bias), for `weight` [4W, W]. It keeps GELU's slope for later."""
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    columns, inner = (
        tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :],
        tl.arange(0, DEPTH),
    )
    z = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, W, DEPTH):
        left = tl.load(x + rows * W + start + inner[None, :], rows < T, 0.0)
        z = tl.dot(left, tl.load(weight + columns * W + start + inner[:, None]), z)
    z += tl.load(bias + columns).to(tl.float32)
    below = 0.5 + 0.5 * tl.erf(z * 0.7071067811865476)
    density = 0.3989422804014327 * tl.exp(-0.5 * z * z)
    at = rows * (4 * W) + columns
    tl.store(out + at, (z * below).to(out.dtype.element_ty), rows < T)
    tl.store(slope + at, (below + z * density).to(out.dtype.element_ty), rows < T)


@triton.jit
def gelu_linear_backward(
    d_out: tl.tensor,
    weight: tl.tensor,
    slope: tl.tensor,
    d_z: tl.tensor,
    sums: tl.tensor,
    T: tl.tensor,
    W: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """d_z = (d_out @ weight) · slope, for `weight` [W, 4W]."""
    rows, across = (
        tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None],
        tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS),
    )
    columns, inner = across[None, :], tl.arange(0, DEPTH)
    at = rows * (4 * W) + columns
    slopes = tl.load(slope + at, rows < T, 0.0)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, W, DEPTH):
        left = tl.load(d_out + rows * W + start + inner[None, :], rows < T, 0.0)
        total = tl.dot(left, tl.load(weight + (start + inner[:, None]) * (4 * W) + columns), total)
    total *= slopes.to(tl.float32)
    tl.store(d_z + at, total.to(d_z.dtype.element_ty), rows < T)
    tl.store(sums + tl.program_id(1) * (4 * W) + across, tl.sum(total, axis=0))
