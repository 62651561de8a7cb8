import unicodedata

import pandas as pd
import pytest
from helpers import class_folders, load, named_labels, noise_files, put, said, stripes

from pmae import PmaeError

CLASSES = ("NA", "bénin", "cell, large")


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    class_folders(root / "classes", CLASSES, each=4)
    return root / "flat", class_folders(root / "flat", CLASSES, each=4, flat=True)


def read(flat, tmp_path, content, **settings):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(flat[0], labels=path, **settings)


def text(flat, header="file,label", row='{name},"{label}"', end="\n"):
    rows = [
        row.format(name=name, stem=name[:-4], upper=name.upper(), label=label, index=index)
        for index, (name, label) in enumerate(flat[1].items())
    ]
    return end.join([header, *rows]) + end


FORMS = {
    "clean": text,
    "byte order mark": lambda f: text(f, end="\r\n").encode("utf-8-sig"),
    "windows": lambda f: text(f, "Datei;Klasse", "{name};{label}", "\r\n").encode("cp1252"),
    "unicode text": lambda f: text(f, "file\tlabel", "{name}\t{label}", "\r\n").encode("utf-16"),
    "old mac": lambda f: text(f, end="\r"),
    "decomposed": lambda f: unicodedata.normalize("NFD", text(f)),
    "sep line": lambda f: text(f, "sep=;\nfile;label", "{name};{label}"),
    "title": lambda f: text(f, "Study 12,\nExported,today\n,\nfile,label") + ",\n\n",
    "no header": lambda f: text(f, ""),
    "spaces": lambda f: text(f, " File , Label ", ' {name} , "{label} "'),
    "empty columns": lambda f: text(f, ",file,label,,", ',{name},"{label}",,'),
    "index column": lambda f: text(f, ",image,kind", '{index},{name},"{label}"'),
    "more columns": lambda f: text(f, "dx,age,image_id", '"{label}",{index},{stem}'),
    "other case": lambda f: text(f, row='{upper},"{label}"'),
    "windows paths": lambda f: text(f, row='C:\\scans\\flat\\{name},"{label}"'),
    "pasted twice": lambda f: text(f) + text(f),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_result_of_class_folders(form, flat, tmp_path):
    data = read(flat, tmp_path, FORMS[form](flat))
    assert named_labels(data) == flat[1] and len(data.notes) == 1
    assert data.fingerprint == load(flat[0].parent / "classes").fingerprint


@pytest.mark.parametrize("name", ["é", "ß", "白血球", "доброкачественная", "µm ±", "=1+1"])
def test_utf8_is_never_taken_for_another_encoding(name, flat, tmp_path):
    data = read(flat, tmp_path, f"file,label\nimg000.png,{name}\nimg001.png,x\n")
    assert set(data.classes) == {name, "x"}


def test_unmatched_names_and_files_are_reported(flat, tmp_path):
    content = (
        text(flat).replace("img000.png", "img999.png").replace('img001.png,"NA"', "img001.png,")
    )
    data = read(flat, tmp_path, content)
    assert named_labels(data) == flat[1] | {"img000.png": None, "img001.png": None}
    notes = " ".join(data.notes)
    assert "no file (1): img999.png" in notes and "no row in the table (1): img000.png" in notes


@pytest.mark.parametrize("second", ["-,years,-", "Zoe,41,benign"])
def test_units_or_a_missing_file_below_the_header_are_not_the_header(second, flat, tmp_path):
    data = read(flat, tmp_path, text(flat, f"image,age,dx\n{second}", '{stem},7,"{label}"'))
    assert named_labels(data) == flat[1] and "no file (1)" in data.notes[1]


def test_numbers_that_a_spreadsheet_rewrote(tmp_path):
    for index, pixels in enumerate(stripes([0, 1, 0])):
        put(tmp_path / "set" / f"{index:03}.png", pixels)
    data = read([tmp_path / "set"], tmp_path, "label,id\n1.0,0\n0,1\n1,2.0\n")
    assert named_labels(data) == {"000.png": "1", "001.png": "0", "002.png": "1"}


@pytest.mark.parametrize(
    "content",
    [
        "file,a,b\nimg000.png,1,1\nimg001.png,0,TRUE\nimg002.png,1.0,\n",
        "file,findings\nimg000.png,b | a\nimg001.png,b\nimg002.png,a\n",
    ],
)
def test_several_labels_for_an_image(content, flat, tmp_path):
    data = read(flat, tmp_path, content)
    assert data.classes == ("a", "b")
    assert data.labels[:4].tolist() == [[1, 1], [0, 1], [1, 0], [-1, -1]]


def test_a_split_column_keeps_the_users_splits(flat, tmp_path):
    content = text(flat, "file,label,Split", '{name},"{label}",train')
    content = content.replace('0.png,"NA",train', '0.png,"NA",Test').replace(
        '1.png,"NA",train', '1.png,"NA",valid'
    )
    data = read(flat, tmp_path, content)
    assert (data.splits["test"].tolist(), data.splits["val"].tolist(), data.cut) == ([0], [1], ())


def test_the_label_column_can_be_named(flat, tmp_path):
    content = text(flat, "file,site,type", '{name},arm,"{label}"')
    with pytest.raises(PmaeError, match=r"'site', 'type'.*--label-column"):
        read(flat, tmp_path, content)
    assert named_labels(read(flat, tmp_path, content, label_column="Type")) == flat[1]
    with pytest.raises(PmaeError, match="Valid: file, site, type"):
        read(flat, tmp_path, content, label_column="kind")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "No column"),
        ("file,label\nother.png,a\n", "No column"),
        ("file\nimg000.png\n", "no labels"),
        ("file,label\nimg000.png,a\nimg000.png,b\n", "line 3: 'img000.png' has another label"),
        ("file,label\nimg000.png,Benign\nimg001.png,benign\n", "'Benign' and 'benign'"),
        ("file,label\nimg000.png,a\nimg001.png,cell, large\n", "line 3 has more cells"),
        ('file,label\nimg000.png,"a\nimg001.png,b\nimg002.png,c\n', "quote"),
        ("file,label,split\nimg000.png,a,holdout\n", "'holdout' is not train"),
        ("file,label,site\nimg000.png,,arm\n", "'label' is empty"),
        ("file,y\nimg000.png,0.31\nimg001.png,-1.2\nimg002.png,2.5\n", "measurements"),
        ("file,tumour,is_valid\nimg000.png,1,True\n", "--split-column"),
        ("file,a,b\nimg000.png,1,NA\nimg001.png,0,1\n", "0 or 1 in place of 'NA'"),
        ("file,label,split\nimg000.png,a,train\nimg000.png,a,test\n", "two splits"),
        ("a,b,label\nimg000.png,img001.png,x\n", "--file-column"),
        (b"PK\3\4\x14\0\6\0\x08\0\0\0!\0\x81\x8d\xff", "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(content, words, flat, tmp_path):
    with pytest.raises(PmaeError, match=words):
        read(flat, tmp_path, content)


def test_a_name_that_two_files_share_needs_its_path(tmp_path):
    for name, pixels in zip(("a/1.png", "b/1.png"), stripes([0, 1]), strict=True):
        put(tmp_path / "set" / name, pixels)
    with pytest.raises(PmaeError, match=r"could be a/1\.png, b/1\.png"):
        read([tmp_path / "set"], tmp_path, "file,label\n1.png,x\n")
    data = read([tmp_path / "set"], tmp_path, "file,label\nb/1.png,x\nc/1.png,y\n")
    assert named_labels(data) == {"a/1.png": None, "b/1.png": "x"}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("title", ["", "Unnamed: 0", "id"])
def test_a_row_number_is_never_taken_for_the_file(suffix, title, tmp_path):
    noise_files(tmp_path / "set", [f"{i}.png" for i in range(6)])
    rows = "".join(f"{n},{i}.{suffix},k{i}\n" for n, i in enumerate([4, 2, 9, 0, 1]))
    data = read([tmp_path / "set"], tmp_path, f"{title},filename,label\n{rows}")
    assert named_labels(data) == {f"{i}.png": None if i in (3, 5) else f"k{i}" for i in range(6)}
    with pytest.raises(PmaeError, match="--file-column"):
        read([tmp_path / "set"], tmp_path, f"{title},filename,label\n{rows}".replace(".", "x."))


def test_a_workbook_is_read_as_its_csv_is(flat, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "labels.xlsx") as book:
        pd.DataFrame({"About": ["Study 12"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame(flat[1].items(), columns=["file", "type"]).to_excel(book, startrow=2)
    data = load(flat[0], labels=path)
    assert named_labels(data) == flat[1] and "'Sheet1'" in said(data)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(PmaeError, match="as a workbook"):
        load(flat[0], labels=path)


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("TRAIN,img000.png,0\nTRAIN,img001.png,1\nVALIDATION,img002.png,1\n", {}),
        ("file,y,set\nimg000.png,0,train\nimg001.png,1,train\nimg002.png,1,val\n", {}),
        (
            "file,y,is_valid\nimg000.png,0,False\nimg001.png,1,False\nimg002.png,1,True\n",
            {"split_column": "is_valid"},
        ),
    ],
)
def test_splits_under_other_titles(content, settings, flat, tmp_path):
    data = read(flat, tmp_path, content, **settings)
    assert data.classes == ("0", "1") and data.splits["val"].tolist() == [2]


def with_labels(*cells):
    return "file,label\n" + "".join(f'img{i:03}.png,"{cell}"\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("content", "classes", "words"),
    [
        (with_labels(0, 1, -1), ("0", "1"), "-1 means"),
        ("file,label,set\nimg000.png,a,train\nimg001.png,b,rest\n", ("a", "b"), "your splits"),
        (with_labels(1, -1), ("-1", "1"), ""),
        (with_labels("a", "b", "a b"), ("a", "a b", "b"), "a|b"),
        (with_labels(["a"], ["b", "a"]), ("a", "b"), ""),
        (with_labels(0, 1, "NA"), ("0", "1", "NA"), "'NA' is read as a class"),
        (with_labels("良性", "恶性").encode("gbk"), ("¶ñÐÔ", "Á¼ÐÔ"), "CSV UTF-8"),
    ],
)
def test_odd_labels_are_named_in_a_note(content, classes, words, flat, tmp_path):
    data = read(flat, tmp_path, content)
    assert data.classes == classes and words in said(data)


@pytest.mark.parametrize(
    "names", [["IFN-γ", "control"], ["≥5 µm", "<5 µm"], ["猫", "犬"], ["α", "β"]]
)
def test_valid_utf8_is_read_as_that(names, tmp_path):
    files = class_folders(tmp_path / "set", names, flat=True)
    rows = "".join(f"{name},{label}\n" for name, label in files.items())
    (tmp_path / "t.csv").write_text(f"file,label\n{rows}", "utf-8")
    assert named_labels(load(tmp_path / "set", labels=tmp_path / "t.csv")) == files


def test_a_table_in_each_split_labels_the_files_beside_it(tmp_path):
    expected = {}
    for seed, (split, classes) in enumerate([("train", "ab"), ("test", "ba")]):
        files = class_folders(tmp_path / split, classes, flat=True, seed=seed)
        rows = "".join(f"{name},{label}\n" for name, label in files.items())
        (tmp_path / split / "metadata.csv").write_text(f"file_name,label\n{rows}")
        expected |= {f"{split}/{name}": label for name, label in files.items()}
    assert named_labels(load(tmp_path, labels=tmp_path / "train/metadata.csv")) == expected


def test_text_that_cannot_be_decoded_is_refused(flat, tmp_path):
    with pytest.raises(PmaeError, match="CSV UTF-8"):
        read(flat, tmp_path, text(flat, row="{name},正常、{index}").encode("shift-jis"))
