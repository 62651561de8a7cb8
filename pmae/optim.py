"""The optimisers of pre-training, and their step."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from pmae.config import Config
from pmae.schedule import schedule

BETAS = (0.9, 0.95)
QUINTIC = (3.4445, -4.7750, 2.0315)  # of x, x³ and x⁵, from Jordan et al. (2024)
NEWTON_SCHULZ_STEPS = 5


def rate_factor(config: Config, step: int, steps: int) -> float:
    """The factor on the peak rate at `step` of a run of `steps`."""
    progress = (step + 0.5) / steps
    if config.warmup_shape == "exponential" and progress < config.warmup:
        # The released code's 10^(epoch - 40), where the warm-up has 40 epochs.
        return float(10 ** (40 * (progress / config.warmup - 1)))
    return schedule(progress, config.warmup)


def _newton_schulz(gram: Tensor) -> Tensor:
    """The matrix that takes X one step further, where `gram` is XXᵀ."""
    factor = torch.baddbmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
    factor.diagonal(dim1=1, dim2=2).add_(QUINTIC[0])
    return factor


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of wide matrices [n, rows, columns] towards 1."""
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    if dtype == torch.float32 and x.shape[2] > 2 * x.shape[1]:
        # The same steps on the small XXᵀ alone, for about half the arithmetic. This squares the
        # condition number, which bf16 could not bear.
        gram = x @ x.mT
        product = factor = _newton_schulz(gram)
        for _ in range(NEWTON_SCHULZ_STEPS - 1):
            gram = factor @ gram @ factor.mT
            factor = _newton_schulz(gram)
            product = factor @ product
        return product @ x
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        x = torch.baddbmm(x, polynomial, x, beta=QUINTIC[0])
    return x


def muon_directions(updates: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Each matrix orthogonalised, and scaled to the size of AdamW's update."""
    by_shape = defaultdict(list)
    for index, update in enumerate(updates):
        by_shape[tuple(update.shape)].append(index)
    directions = list(updates)
    for (rows, columns), indices in by_shape.items():
        stack = torch.stack([updates[index] for index in indices])
        stack = orthogonalise(stack.mT, dtype).mT if rows > columns else orthogonalise(stack, dtype)
        stack = stack.float().contiguous() * (0.2 * math.sqrt(max(rows, columns)))
        for index, direction in zip(indices, stack.unbind(), strict=True):
            directions[index] = direction
    return directions


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is orthogonalised, scaled to the size of AdamW's.

    `torch.optim.Muon` does the same one matrix at a time, and always in bf16, which a CPU
    without bf16 has to emulate. This one stacks the matrices of each shape.
    """

    found_inf: Tensor | None = None  # as in fused AdamW: where this is not 0, a step does nothing

    def __init__(
        self, params: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})
        self.dtype = torch.float32 if dtype == torch.float16 else dtype  # fp16 has too little range

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights, rate = group["params"], group["lr"]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            # On a GPU, each of the `_foreach` calls is one kernel for all of its tensors.
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            if self.found_inf is not None:
                fine = self.found_inf == 0
                gradients = [g.where(fine, m) for g, m in zip(gradients, momenta, strict=True)]
                rate = rate * fine
            torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
            updates = torch._foreach_lerp(gradients, momenta, group["momentum"])
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            directions = muon_directions(updates, self.dtype)
            torch._foreach_sub_(weights, torch._foreach_mul(directions, rate))


class Update:
    """Takes several optimisers' step as one, with the gradient clipped.

    In fp16 the loss is scaled up, so that small gradients survive. A step that overflows is left
    out by all of the optimisers, and the scale is lowered. None of this waits for the device.
    """

    _step_supports_amp_scaling = True  # so `GradScaler` sets `found_inf`, and does not read it
    found_inf: Tensor | None

    def __init__(
        self,
        optimisers: Sequence[torch.optim.Optimizer],
        device: torch.device,
        dtype: torch.dtype,
        clip: float | None = None,
    ) -> None:
        self.optimisers, self.clip = optimisers, clip
        self.scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    @property
    def weights(self) -> list[Tensor]:
        return [weight for group in self.param_groups for weight in group["params"]]

    def tensors(self) -> list[Tensor]:
        """The optimisers' state, which starts as zeros."""
        return [
            t for one in self.optimisers for state in one.state.values() for t in state.values()
        ]

    def zero_grad(self) -> None:
        for optimiser in self.optimisers:
            optimiser.zero_grad()

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self) -> None:
        if self.clip:
            nn.utils.clip_grad_norm_(self.weights, self.clip, foreach=True)
        for optimiser in self.optimisers:
            vars(optimiser)["found_inf"] = getattr(self, "found_inf", None)
            optimiser.step()

    def apply(self) -> None:
        """Step at the learning rates that are set."""
        both = cast(torch.optim.Optimizer, self)
        self.scaler.unscale_(both)
        self.scaler.step(both)
        self.scaler.update()

    def recover(self) -> None:
        """After a step that failed halfway, which the scaler would remember."""
        header, enabled = self.header(), self.scaler.is_enabled()
        self.scaler = torch.GradScaler(self.weights[0].device.type, enabled=enabled)
        self.restore(header)
        for group in self.param_groups:
            group["capturable"] = False

    def header(self) -> dict[str, Any]:
        """What a checkpoint must say for `restore`."""
        return {"scaler": self.scaler.state_dict()} if self.scaler.is_enabled() else {}

    def restore(self, header: dict[str, Any]) -> None:
        if "scaler" in header:
            self.scaler.load_state_dict(header["scaler"])


def decays(name: str, weight: Tensor) -> bool:
    """Whether weight decay applies: to matrices, and not to biases, norms or tokens."""
    return weight.ndim > 1 and not name.endswith("_token")


def build_optimisers(
    model: nn.Module, config: Config, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Fused AdamW, with Muon for the blocks' matrices if the config asks for it."""
    assert config.lr is not None
    matrices: list[Tensor] = []
    decayed: dict[str, Any] = {"params": [], "weight_decay": config.weight_decay}
    plain: dict[str, Any] = {"params": [], "weight_decay": 0.0}
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if config.optimizer == "muon" and "blocks." in name and weight.ndim == 2:
            matrices.append(weight)
        else:
            (decayed if config.decay_all or decays(name, weight) else plain)["params"].append(
                weight
            )
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW([decayed, plain], lr=config.lr, betas=BETAS, fused=True)
    ]
    if matrices:
        optimisers.append(Muon(matrices, config.muon_lr, config.weight_decay, dtype))
    return optimisers
