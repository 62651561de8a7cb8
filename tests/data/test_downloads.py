"""The download path, against a server on this machine that holds stand-ins for the real files."""

import functools
import hashlib
import http.server
import pickle
import shutil
import threading

import medmnist.info
import numpy as np
import pytest
from helpers import arrays, load, put, save, stripes

from pmae import PmaeError
from pmae.data import named


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `server.files` at `server.url`, into an empty data folder `server.data`."""
    files = tmp_path / "served"
    files.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=files)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        httpd.files, httpd.data = files, tmp_path / "data"
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("PMAE_DATA", str(httpd.data))
        monkeypatch.setattr(medmnist.info, "DEFAULT_ROOT", str(tmp_path / "dot-medmnist"))
        yield httpd
        httpd.shutdown()


def unplug(server):
    server.shutdown()
    server.server_close()


@pytest.fixture
def breast(server, monkeypatch):
    for suffix, size in (("", 28), ("_64", 64)):
        path = save(server.files / f"breastmnist{suffix}.npz", arrays(classes=2, size=size))
        official = medmnist.info.INFO["breastmnist"]
        monkeypatch.setitem(official, f"url{suffix}", f"{server.url}/{path.name}")
        monkeypatch.setitem(official, f"MD5{suffix}", md5(path))
    return server


@pytest.mark.parametrize("name", named.CIFAR)
def test_cifar_is_downloaded_once_and_matches_a_copy_in_another_order(name, server, monkeypatch):
    kind, content = named.CIFAR[name], arrays((60, 0, 30), size=32)
    folder = server.files / kind.base_folder
    folder.mkdir()

    def batch(file, value):
        (folder / file).write_bytes(pickle.dumps(value))
        return [file, md5(folder / file)]

    for split in ("train", "test"):
        rows = content[f"{split}_images"].transpose(0, 3, 1, 2).reshape(-1, 3072)[::-1]
        labels = content[f"{split}_labels"][::-1, 0].tolist()
        key = "labels" if name == "cifar10" else "fine_labels"
        monkeypatch.setattr(kind, f"{split}_list", [batch(split, {"data": rows, key: labels})])
    _, checksum = batch(kind.meta["filename"], {kind.meta["key"]: ["a", "b", "c"]})
    monkeypatch.setitem(kind.meta, "md5", checksum)
    shutil.make_archive(server.files / "cifar", "gztar", server.files, kind.base_folder)
    monkeypatch.setattr(kind, "url", f"{server.url}/cifar.tar.gz")
    monkeypatch.setattr(kind, "tgz_md5", md5(server.files / "cifar.tar.gz"))

    data = load(name)
    assert data.classes == ("a", "b", "c") and data.cut == ("val",)
    assert data.fingerprint == load(save(server.files / "copy.npz", content)).fingerprint
    unplug(server)
    shutil.rmtree(server.data / kind.base_folder)  # leaves the archive, as if placed by hand
    assert load(name).fingerprint == data.fingerprint


def test_medmnist_comes_at_64_px_unless_asked_otherwise(breast):
    data = load("breastmnist")
    assert data.size == 64 and data.classes == ("malignant", "normal, benign")
    assert [path.name for path in breast.data.iterdir()] == ["breastmnist_64.npz"]
    assert "breastmnist.npz (28 px)" in " ".join(load("breastmnist", image_size=28).notes)


def test_offline_a_28_px_file_is_read_but_does_not_stand_in_for_64(breast):
    unplug(breast)
    breast.data.mkdir()
    shutil.copy(breast.files / "breastmnist.npz", breast.data)
    assert load("breastmnist", image_size=28).size == 32
    with pytest.raises(PmaeError) as refusal:
        load("breastmnist")
    for words in ("breastmnist_64.npz", str(breast.data), "image_size 28"):
        assert words in str(refusal.value)
    shutil.copy(breast.files / "breastmnist.npz", breast.data / "breastmnist_64.npz")
    with pytest.raises(PmaeError, match="not the official 64 px file"):
        load("breastmnist")


def test_a_damaged_download_leaves_nothing_behind(breast):
    (breast.files / "breastmnist_64.npz").write_bytes(b"half of a file")
    with pytest.raises(PmaeError, match="Cannot download"):
        load("breastmnist")
    assert not list(breast.data.iterdir())


def test_every_2d_medmnist_set_has_a_name():
    flat = {name: info for name, info in medmnist.info.INFO.items() if not name.endswith("3d")}
    assert set(named.MEDMNIST) == set(flat)
    assert all(f"MD5_{size}" in info for info in flat.values() for size in named.MEDMNIST_SIZES[1:])


def test_tiny_imagenet_takes_its_validation_labels_from_the_annotations(server, monkeypatch):
    root, wnids = server.files / "tiny-imagenet-200", ["n01", "n02"]
    for index, pixels in enumerate(stripes(np.arange(27) % 2)):
        wnid = wnids[index % 2]
        folder = f"train/{wnid}" if index < 20 else "val" if index < 24 else "test"
        put(root / folder / "images" / f"x_{index}.JPEG", pixels)
    lines = [f"x_{index}.JPEG\t{wnids[index % 2]}\t0\t0\t9\t9\n" for index in (23, 20, 22, 21)]
    (root / "val" / "val_annotations.txt").write_text("".join(lines))
    shutil.make_archive(root, "zip", server.files, root.name)
    monkeypatch.setattr(named, "TINY_IMAGENET_URL", f"{server.url}/{root.name}.zip")
    monkeypatch.setattr(named, "TINY_IMAGENET_MD5", md5(root.with_suffix(".zip")))

    for data, official in ((load("tinyimagenet"), "test"), (load(root), "val")):
        assert data.classes == ("n01", "n02") and len(data.splits["train"]) == 18
        assert data.labels[np.sort(data.splits[official])].tolist() == [0, 1, 0, 1]


def test_a_download_that_breaks_off_is_resumed(server, monkeypatch):
    content, starts = np.random.default_rng(0).bytes(100_000), []

    def breaking(handler):
        starts.append(start := int(handler.headers.get("Range", "bytes=0-")[6:].split("-")[0]))
        handler.send_response(206 if start else 200)
        handler.send_header("Content-Range", f"bytes {start}-99999/100000")
        handler.send_header("Content-Length", len(content) - start)
        handler.end_headers()
        handler.wfile.write(content[start : start + 60_000])

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", breaking)
    wanted = f"{server.url}/set.npz", "set.npz", hashlib.md5(content).hexdigest(), True
    with pytest.raises(PmaeError, match="to resume"):
        named._fetch(*wanted)
    assert named._fetch(*wanted).read_bytes() == content and starts[-1] > 40_000
