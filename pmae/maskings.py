"""The values of the setting `masking`, and the class behind each. A new one is a line here."""

import functools
import pkgutil
import re
from collections import ChainMap, UserDict
from typing import Any

from pmae.errors import PmaeError

_imported = functools.cache(pkgutil.resolve_name)


class Registry(UserDict[str, Any]):
    """Classes by name. One given as `MODULE:CLASS` is imported on use, since that loads PyTorch."""

    def __getitem__(self, name: str) -> Any:
        entry = self.data[name]
        return _imported(entry) if isinstance(entry, str) else entry


OBJECTIVES = Registry(
    {
        "patch": "pmae.objectives.patches:PatchMasking",
        "object": "pmae.objectives.objects:ObjectMasking",
    }
)
BASES = Registry(
    {
        "pca": "pmae.bases.pca:PCA",
        "kernel": "pmae.bases.kernel:Kernel",
        "kernel-preimage": "pmae.bases.preimage:KernelPreimage",
        "dct": "pmae.bases.separable:DCT",
        "wavelet": "pmae.bases.separable:Wavelet",
        "random-basis": "pmae.bases.rotation:RandomBasis",
    }
)
MASKINGS = ChainMap(BASES, OBJECTIVES)
BUILT_IN = frozenset(MASKINGS)


def objective_of(masking: str) -> Any:
    """The subclass of `Objective` that trains with `masking`. All bases share one."""
    if masking in BASES:
        return _imported("pmae.objectives.components:ComponentMasking")
    return OBJECTIVES[masking]


def version_of(kind: type) -> int:
    """A class's `version`, raised as well by each raise of a class that it inherits code from."""
    return 1 + sum(vars(parent).get("version", 1) - 1 for parent in kind.__mro__)


def _register(registry: Registry, name: str, kind: type, parent: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise PmaeError(f"A masking's name has small letters, digits and hyphens, unlike {name!r}.")
    if name in BUILT_IN or (name in MASKINGS and name not in registry):
        raise PmaeError(f"There is a masking named {name!r} already. Choose another name.")
    if not (isinstance(kind, type) and issubclass(kind, pkgutil.resolve_name(parent))):
        raise PmaeError(f"{name!r} needs a subclass of {parent}, and not {kind!r}.")
    registry[name] = kind


def register_basis(name: str, basis: type) -> None:
    """Let `masking=name` hide the components of a subclass of `Basis`, in this process."""
    _register(BASES, name, basis, "pmae.bases.Basis")


def register_objective(name: str, objective: type) -> None:
    """Let `masking=name` train a subclass of `Objective`, in this process."""
    _register(OBJECTIVES, name, objective, "pmae.objectives.Objective")
