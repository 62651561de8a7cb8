"""What the places of a folder's images say about their splits and classes.

Where two readings are plausible, the folder is refused, and the setting `layout` chooses.
"""

import re
from collections import defaultdict
from pathlib import Path

from pmae.data.listing import SPLIT_NAMES, Listing, composed, wrapper_depth
from pmae.data.mask_files import PICTURE
from pmae.errors import PmaeError, some

Places = list[list[str]]  # the folders above each image
Tree = dict[str, set[str]]  # each top folder's subfolders


def _split_in(name: str) -> tuple[str, str] | None:
    """The split in a name such as `seg_train` or `TestSet`, and the rest of the name."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    words = [re.sub(rf"(dataset|set|data|split|{PICTURE})$", "", word.lower()) for word in words]
    splits = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    rest = "".join(word for word in words if word not in SPLIT_NAMES)
    return (splits[0], rest) if len(splits) == 1 else None


def _split_folders(tree: Tree) -> dict[str, str]:
    """`seg_train` beside `seg_test` is a split, and `bullet_train` beside `test_tube` is not."""
    named = {top: found for top in tree if (found := _split_in(top))}
    held_out = {rest for split, rest in named.values() if split != "train"}
    rests = {
        rest
        for top, (split, rest) in named.items()
        if split == "train" and (not rest or rest in held_out or len(tree[top]) > 1)
    }
    splits = {top: split for top, (split, rest) in named.items() if rest in rests or not rest}
    # Without `train`, a folder named `valid` beside one named `invalid` is a class.
    return splits if rests or len(splits) == len(tree) else {}


def _doubt(root: Path, tree: Tree, splits: dict[str, str], by_table: bool) -> str | None:
    others = sorted(set(tree) - set(splits))
    trained = {name for top in splits if splits[top] == "train" for name in tree[top]}
    if splits and others and not trained and (len(others) > 1 or len(splits) == 1):
        return (
            f"In {root}, {some(sorted(splits))} may be a split, or a class like {some(others)}. "
            "Say which, with --layout splits or --layout classes."
        )
    alike = [top for top in others if len(tree[top] & trained) > 1]
    if alike and len(set(splits.values())) < 3:
        return (
            f"In {root}, {some(alike)} has the classes of train, and is not named val or test. "
            "Rename it, or leave it out with --layout splits."
        )
    if splits or by_table or len(tree) < 2:
        return None
    if holding := [top for top in others if _split_in(top) and len(tree[top] & set(tree)) > 1]:
        return (
            f"In {root}, {holding[0]} holds the classes that lie beside it. Move those into a "
            "folder named train, or make it a class with --layout classes."
        )
    shared = sorted(set.intersection(*tree.values()))
    batches = all(re.search(r"\d", name) and not re.fullmatch(r"\d\d?", name) for name in shared)
    if len(shared) > 1 and not batches:
        return (
            f"In {root}, the classes may be {some(others)} (--layout classes), or the folders "
            f"{some(shared)} in each of them (--layout nested). Say which, or name splits train, "
            "val and test."
        )
    return None


def _tree(places: Places) -> Tree:
    tree: Tree = defaultdict(set)
    for place in filter(None, places):
        tree[place[0]].update(place[1:2])
    return dict(tree)


def _below_splits(places: Places, tree: Tree) -> Places:
    """The places within their splits, without a wrapper such as `train/images/`."""
    classes = {name for names in tree.values() if len(names) > 1 for name in names}
    deeper = _tree([place[1:] for place in places])

    def wraps(name: str) -> bool:
        named = re.fullmatch(f"(?i){PICTURE}", name) or _split_in(name)
        return name not in classes and bool(named or len(deeper[name]) > 1)

    wrapped = {top for top, names in tree.items() if len(names) == 1 and wraps(*names)}
    return [place[2:] if place[:1] and place[0] in wrapped else place[1:] for place in places]


def _one_spelling(root: Path, listing: Listing, layout: str) -> None:
    """`train/Cat` and `test/cat` are one class. In one split, they may be two."""
    spellings: dict[str, dict[str, set[str | None]]] = defaultdict(lambda: defaultdict(set))
    for names, split in zip(listing.labels, listing.splits, strict=True):
        if names:
            spellings[names[0].strip().casefold()][names[0]].add(split)
    renamed: dict[str, str] = {}
    for found in (found for found in spellings.values() if len(found) > 1):
        first, *others = sorted(found, key=lambda name: ("train" not in found[name], name))
        if len(set().union(*found.values())) == sum(map(len, found.values())):
            renamed |= dict.fromkeys(others, first)
        elif layout == "auto" and len(first) > 1:
            raise PmaeError(
                f"{root} has the classes {first!r} and {others[0]!r}. Put them together if they "
                "are one, or keep both with --layout classes."
            )
    if renamed:
        listing.labels = [n and (renamed.get(n[0], n[0]),) for n in listing.labels]
        pairs = [f"{other!r} as {first!r}" for other, first in renamed.items()]
        listing.notes.append(f"Classes that differ in case alone are one: {some(pairs)}.")


def _tiny_imagenet_labels(listing: Listing, root: Path, base: Path) -> None:
    """Tiny ImageNet keeps val and test in `images/` folders, and val's labels in a file."""
    annotations = base / "val" / "val_annotations.txt"
    if not annotations.exists():
        return
    rows = [line.split() for line in annotations.read_text("utf-8-sig").splitlines()]
    labels = {base / "val" / "images" / row[0]: (row[1],) for row in rows if len(row) > 1}
    for index, path in enumerate(listing.paths):
        listing.labels[index] = labels.get(root / path, listing.labels[index])
    listing.notes.append(f"The labels of val come from {annotations.name}.")


def read_layout(
    root: Path, paths: list[str], layout: str = "auto", by_table: bool = False
) -> Listing:
    """Read `[SPLIT/][CLASS/]…/FILE`. If the labels come `by_table`, no class is in doubt."""
    listing = Listing(paths, ["train"] * len(paths), [None] * len(paths))
    if layout == "flat":
        return listing
    depth = wrapper_depth(paths)
    places = [composed(path).split("/")[depth:-1] for path in paths]
    tree = _tree(places)
    seconds = {SPLIT_NAMES.get(name.lower()) for names in tree.values() for name in names}
    if (
        "train" in seconds
        and None not in seconds
        and all(tree.values())
        and len(_split_folders(tree)) < len(tree)
    ):
        places = [place[1::-1] if len(place) > 1 else ["train", *place] for place in places]
        tree, layout = _tree(places), "splits"  # CLASS/SPLIT/FILE
    splits = _split_folders(tree)
    if layout == "auto" and (doubt := _doubt(root, tree, splits, by_table)):
        raise PmaeError(doubt)
    if layout == "splits" and not splits:
        raise PmaeError(f"{root} has no folder train, val or test. Leave out --layout splits.")
    if layout == "nested":
        places = [place[1:] for place in places]
    elif splits and (layout != "classes" or len(splits) == len(tree)):
        listing.splits = [splits.get(place[0]) if place else None for place in places]
        below = zip(_below_splits(places, tree), listing.splits, strict=True)
        places = [place if split else [] for place, split in below]
        if odd := [
            f"{t} is {split}" for t, split in splits.items() if t.lower() not in SPLIT_NAMES
        ]:
            listing.notes.append(f"Folders as splits: {some(odd)}.")
    if by_table:
        return listing
    # In ID/images/ID.png, the folder is a sample and not a class.
    if all(len(p) == 2 and p[1] == "images" for p in places) and len(_tree(places)) == len(paths):
        return listing
    listing.labels = [(place[0],) if place else None for place in places]
    _one_spelling(root, listing, layout)
    _tiny_imagenet_labels(listing, root, root.joinpath(*paths[0].split("/")[:depth]))
    return listing
