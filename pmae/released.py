"""The names of release 8facb5f, and where they are now. Importing an old one gives today's code.

An old module is a view of its new homes: reading a name reads it there, and setting one sets it
there. Importing it also gives their classes the old names of their methods.
"""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, ClassVar

# Each old module below `pmae`, and its homes. `+` stands for `pmae_experiments`.
MOVED = {
    "augment": "pmae.data.batches",
    "batches": "pmae.data.batches pmae.objectives",  # whose methods take a batch
    "checks": "pmae.scoring.metrics",
    "cost": "+.cost",
    "cost.benchmark": "+.cost.benchmark",
    "cost.flops": "+.cost.flops",
    "cost.peer": "+.cost.peer",
    "cost.tables": "+.tables.cost",
    "cost.timing": "+.cost.timing",
    "display": "+.display",
    "embedding": "pmae.commands.embed",
    "evaluation": "pmae.commands.evaluate",
    "exams": "+.diagnostics",
    "exams.candidate": "+.diagnostics.model",
    "exams.few_labels": "+.diagnostics.few_labels",
    "exams.judge": "+.diagnostics.templates",
    "exams.leak": "+.diagnostics.leak",
    "exams.painting": "+.diagnostics.painting",
    "executors": "pmae.commands.executors",
    "exporting": "pmae.commands.export",
    "features": "pmae.scoring.features",
    "finetuning": "pmae.commands.finetune",
    "importing": "pmae.results.importing",
    "logs": "pmae.training.loop",
    "loop": "pmae.training.loop",
    "metrics": "pmae.scoring.metrics",
    "notebook": "+.notebook +.display",
    "paper": "",
    "paper.chapter": "+.released +.pages",
    "paper.claims": "+.released +.claims",
    "paper.design": "+.released +.design",
    "paper.objects": "",
    "paper.objects.chapter": "+.objects.released",
    "paper.objects.claims": "+.objects.released +.objects.claims",
    "paper.objects.design": "+.objects.released +.objects.design",
    "paper.objects.study": "+.objects.released +.objects.study",
    "paper.objects.tables": "+.tables.objects",
    "paper.running": "+.released +.running",
    "paper.study": "+.study",
    "paper.tables": "+.released +.tables.components",
    "paper.verdicts": "+.verdicts",
    "pictures": "pmae.results.pictures",
    "plots": "pmae.results.plots",
    "plots.bases": "+.plots.method",
    "plots.cost": "+.plots.cost",
    "plots.images": "pmae.results.plots.images",
    "plots.method": "+.plots.method",
    "plots.objects": "+.plots.objects",
    "plots.paper": "+.plots.components",
    "plots.records": "pmae.results.plots.records",
    "plots.style": "pmae.results.plots.style",
    "preprocessing": "pmae.data.preprocessing",
    "pretraining": "pmae.commands.pretrain pmae.commands.planning",
    "probes": "pmae.scoring.probes",
    "published": "+.published",
    "recipe": "pmae.config",
    "records": "pmae.results.records",
    "report": "pmae.results.report",
    "run": "pmae.results.run pmae.results.source",
    "segmenting": "pmae.commands.segment",
    "snapshots": "pmae.results.run",
    "store": "+.store",
    "summary": "pmae.results.summary +.summaries",
    "sweeping": "pmae.commands.sweep",
    "tensorfile": "pmae.checkpoint",
    "trainer": "pmae.training.step pmae.distributed pmae.objectives",
    "tuning": "+.tables.recipes",
    "world": "pmae.distributed",
}
MODULES = {
    f"pmae.{old}": new.replace("+", "pmae_experiments").split() for old, new in MOVED.items()
}
# The old names within those modules.
NAMES = {
    "ALONE": "SINGLE_PROCESS",
    "Answers": "Measured",
    "Candidate": "TrainedModel",
    "Contender": "Timed",
    "EXAMS": "PAINTINGS",
    "Entrants": "Steps",
    "Exam": "Diagnostics",
    "Figure": "Side",
    "Outcome": "Obtained",
    "Reading": "Match",
    "Recipe": "FinetuneConfig",
    "Sample": "Subset",
    "Segmenting": "SegmentConfig",
    "Stage": "Arm",
    "exam_caption": "paintings_caption",
    "read_objects": "match_templates",
}
METHODS = {
    "Diagnostics": {"sit": "run"},
    "FineTuner": {"advance": "train_step"},
    "ObjectStudy": {"examined": "diagnosed"},
    "Peer": {"advance": "train_step"},
    "Trainer": {"advance": "train_step"},
    "World": {
        "add_up": "all_reduce",
        "from_leader": "broadcast",
        "leads": "is_rank_zero",
        "part": "shard",
        "whole": "all_gather",
    },
}
# Functions and methods with an argument that has a new name.
ARGUMENTS = {
    **dict.fromkeys(("choose", "forward", "pictures"), ("noise", "mask")),
    **dict.fromkeys(("context", "few_labels", "inpainting", "leak"), ("candidate", "trained")),
    "prompting": ("candidate", "trained"),
    "choose_objects": ("noise", "drawn"),
}
# Modules that kept their path, and the names that they lost: `MODULE:NAME`, or a retired value.
KEPT: dict[str, dict[str, Any]] = {
    "pmae.config": {
        "FIXED_FOR_COMPONENTS": {"normalise_target": True, "gan_weight": 0.0},
        "FIXED_FOR_PATCHES": {"mask_per": "image", "components": None, "drop_patches": 0.0},
        "KERNELS": ("kernel", "kernel-preimage"),
        "OF_OBJECTS": "pmae.objectives.objects:OF_OBJECTS",
        "OF_TOKENIZER": "pmae.objectives.vqgan:OF_TOKENIZER",
        "PATCH_RATIOS": {"patch": 0.75, "object": 0.6},
    },
    "pmae.console": {"has_the_floor": "pmae.console:is_rank_zero"},
    "pmae.data.decoding": {
        "ROWS_IN_A_CHUNK": 256,
        **{name: f"pmae.data.parallel:{name}" for name in ("FILES_IN_A_TASK", "R", "T", "WORKERS")},
    },
    "pmae.data.listing": {"list_folder": "pmae.data.layout:list_folder"},
    "pmae.data.pixels": {
        name: f"pmae.data.label_images:{name}"
        for name in ("MOST_INSTANCES", "numbered", "read_mask")
    },
    "pmae.objectives.base": {"Noise": dict[str, Any], "Outcome": "pmae.objectives.base:Output"},
    "pmae.objectives.objects": {},
    "pmae.scoring": {
        name: f"pmae.scoring.{home}:{name}"
        for home, names in {
            "features": "Samples Splits encode_splits labelled_samples",
            "metrics": "score_entry",
            "scores": "CHECKED_IMAGES POOLING_WITHOUT_LABELS score_encoder why_no_probes",
        }.items()
        for name in names.split()
    },
}


def _also_taking(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        if old in named:
            named[new] = named.pop(old)
        return function(*args, **named)

    return call


def _accept_old_arguments(module: ModuleType, methods: bool = True) -> None:
    classes = [value for value in vars(module).values() if methods and isinstance(value, type)]
    for owner in [module, *(kind for kind in classes if kind.__module__.startswith("pmae"))]:
        for name, (old, new) in ARGUMENTS.items():
            code = getattr(vars(owner).get(name), "__code__", None)
            if code and new in code.co_varnames[: code.co_argcount]:
                setattr(owner, name, _also_taking(vars(owner)[name], old, new))


def _restore_method(kind: type, old: str, new: str) -> None:
    """The new name calls the old, so that overriding or patching the old one still takes effect."""
    method = vars(kind)[new]
    setattr(kind, old, method)
    if isinstance(method, property):
        setattr(kind, new, property(lambda self: getattr(self, old)))
    else:
        call = functools.wraps(method)(lambda self, *args, **kw: getattr(self, old)(*args, **kw))
        setattr(kind, new, call)


class _Moved(ModuleType):
    _replaced: ClassVar[dict[tuple[str, str], list[list[tuple[ModuleType, str, Any]]]]] = {}

    def _places(self, name: str) -> list[tuple[ModuleType, str]]:
        homes = [sys.modules[home] for home in MODULES[self.__name__]]
        names = [] if name.startswith("__") else [NAMES.get(name), name]
        return [(home, n) for n in names for home in homes if n and n in vars(home)]

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if places := self._places(name):
            return getattr(*places[0])
        if f"{self.__name__}.{name}" in MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, _Moved):  # a submodule, which must not hide a function of its name
            if not any(callable(getattr(*place)) for place in self._places(name)):
                super().__setattr__(name, value)
        elif places := self._places(name):
            replaced = [(home, new, getattr(home, new)) for home, new in places]
            self._replaced.setdefault((self.__name__, name), []).append(replaced)
            for home, new in places:
                setattr(home, new, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        """Takes back the last `setattr`, which is how `unittest.mock` and pytest end a patch."""
        if earlier := self._replaced.get((self.__name__, name)):
            for home, new, value in earlier.pop():
                setattr(home, new, value)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {name for home in MODULES[self.__name__] for name in vars(sys.modules[home])}
        return sorted(names | {old for old, new in NAMES.items() if new in names})


class _MovedLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        for home in map(importlib.import_module, MODULES[spec.name]):
            _accept_old_arguments(home)
            for name, methods in METHODS.items():
                for old, new in methods.items():
                    if name in vars(home) and not hasattr(vars(home)[name], old):
                        _restore_method(vars(home)[name], old, new)
        return _Moved(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _KeptLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _accept_old_arguments(module, methods=False)
        lost = KEPT[module.__name__]

        def find(name: str) -> Any:
            if name not in lost:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return pkgutil.resolve_name(lost[name]) if isinstance(lost[name], str) else lost[name]

        vars(module)["__getattr__"] = find


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MODULES:
            package = any(other.startswith(f"{name}.") for other in MODULES)
            return ModuleSpec(name, _MovedLoader(), is_package=package)
        if name in KEPT and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _KeptLoader(name, spec.origin)
            return spec
        return None


sys.meta_path.insert(0, _Finder())
