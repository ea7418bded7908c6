import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pandas as pd
import pytest
from conftest import needs_archives
from hypothesis import given
from hypothesis import strategies as st

from ldareg_core import load_dataset, read_corpus, read_labelled
from ldareg_core.io.archives import data_folder
from ldareg_core.io.datasets import ARCHIVES
from ldareg_core.io.export import as_csv
from ldareg_core.io.tables import read_table

ROWS = [
    ["NA", "007"],
    ['She said "no", twice; then left', "Good"],
    ["two\nlines\x85", "Good"],
    ["", "007"],
    ["nan", None],
    ["好的 café", "NA"],
]
CLEAN = pd.DataFrame(ROWS, columns=["text", "label"], dtype=object)

pytestmark = pytest.mark.filterwarnings("ignore:Took this row", "ignore:.NA. is read")


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rows(path, *columns, **options):
    return (
        read_labelled(path, *columns, **options)
        .drop(columns=["row", "file"], errors="ignore")
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("suffix", "newline"), [(".csv", "\r\n"), (".txt", "\n")])
def test_any_separator_with_a_title_blank_rows_and_untidy_names(tmp_path, separator, suffix, newline):
    untidy = CLEAN.assign(label=["007 ", "Good", " good", "007", None, "NA"]).set_axis(
        [" Text", "LABEL "], axis=1
    )
    table = untidy.assign(extra=1).to_csv(index=False, sep=separator, lineterminator=newline)
    path = saved(
        tmp_path / f"t{suffix}", f"\ufeffSurvey of 2024{newline * 2}{table}{separator * 2}{newline * 3}"
    )
    assert [[text, label and label.title()] for text, label in rows(path)] == [
        [t, c and c.title()] for t, c in ROWS
    ]
    assert rows(path, 1, 2) == rows(path)
    assert len({label for _, label in rows(path)}) == 4


@pytest.mark.parametrize(
    "suffix", [".xlsx", ".parquet", ".jsonl", ".json", ".csv.gz", ".tsv.bz2", ".csv.zip"]
)
def test_every_format_gives_the_same_rows(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    if suffix == ".xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="About")
            CLEAN.to_excel(book, sheet_name="Data", startrow=2, index=False)
    elif suffix == ".parquet":
        CLEAN.to_parquet(path)
    elif "json" in suffix:
        CLEAN.to_json(path, orient="records", lines=suffix == ".jsonl")
    else:
        CLEAN.to_csv(path, sep="\t" if "tsv" in suffix else ",")
    assert rows(path) == ROWS


@given(
    st.lists(st.text('ab ,;\t|"\n', min_size=1).filter(str.strip), min_size=2, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, separator):
    expected = [[text, "xy"[n % 2]] for n, text in enumerate(texts)]
    csv.writer(content := io.StringIO(), delimiter=separator).writerows([["text", "label"], *expected])
    assert rows(saved(tmp_path_factory.mktemp("t") / "t.csv", content.getvalue())) == expected


def test_quotation_marks_in_a_file_without_quoting_swallow_no_rows(tmp_path):
    expected = [['"Starts with one', "0"], ['ends with one"', "1"], ["plain, with a comma", "0"]]
    assert rows(saved(tmp_path / "t.txt", "".join(f"{t}\t{c}\n" for t, c in expected)), 1, 2) == expected


def test_a_text_that_spilled_into_unnamed_columns_is_joined(tmp_path):
    with pytest.warns(match="1 texts had spilled"):
        assert rows(saved(tmp_path / "t.csv", "label,text,,\nx,a, b,c\ny,d,,\n")) == [
            ["a, b,c", "x"],
            ["d", "y"],
        ]


def test_numbers_in_a_spreadsheet_are_labels_without_a_decimal_point(tmp_path):
    pd.DataFrame({"text": ["a", "b", 12], "label": [-1, None, 1]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert rows(tmp_path / "t.xlsx") == [["a", "-1"], ["b", None], ["12", "1"]]


def test_a_label_merged_down_a_column_belongs_to_each_row(tmp_path):
    table = pd.DataFrame({"label": ["x", "x", "y"], "n": [1, 2, 3], "text": ["a", "b", "c"]})
    table.set_index(["label", "n"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert rows(tmp_path / "t.xlsx") == [["a", "x"], ["b", "x"], ["c", "y"]]


@pytest.mark.filterwarnings("ignore:Cells such as")
@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("t.csv", "text,label\nt,a; B\nt,a\nt,b\nt,b\nt,\n", "label"),
        ("t.csv", 'text,label\nt,"b,a"\nt,a\nt,b\nt,b\nt,\n', "label"),
        ("t.csv", "text,a,b\nt,1,1\nt,1,0\nt,0,TRUE\nt,,1\nt,,\n", ["a", "b"]),
        ("t.csv", "text,one,two\nt,b,a\nt,a,\nt,,b\nt,b,b\nt,,\n", ["one", "two"]),
        (
            "t.jsonl",
            "\n".join(json.dumps({"text": "t", "label": c}) for c in (["a", "b"], ["a"], "b", ["b"], None)),
            "label",
        ),
    ],
)
def test_several_labels_per_row(tmp_path, name, content, label):
    labels = read_labelled(saved(tmp_path / name, content), label=label)["label"]
    assert labels.tolist() == [("a", "b"), ("a",), ("b",), ("b",), None]


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        (
            'text\tlabel\n"Great\tx\nbad\ty\n15"\tx\nok\ty\nEnd',
            (),
            [['"Great', "x"], ["bad", "y"], ['15"', "x"], ["ok", "y"], ["End", None]],
        ),
        (
            '"label" "text"\n"1" "x" "a \\"b\\""\n"2" "y" "c"'.replace('" "', '"\t"'),
            (),
            [['a "b"', "x"], ["c", "y"]],
        ),
        (
            "first\nsecond\na,x\nb,y\nc,x",
            (1, 2),
            [["first", None], ["second", None], ["a", "x"], ["b", "y"], ["c", "x"]],
        ),
        ("Great review,x\nb,y\nc,x", (1, 2), [["Great review", "x"], ["b", "y"], ["c", "x"]]),
        ("Reviews, March\ntext,label\na,x\n\ufeffText,Label\nb,y", (1, 2), [["a", "x"], ["b", "y"]]),
        ('text,label\na,1\nb,1.0\nc, "1"\nd,01', (), [["a", "1"], ["b", "1"], ["c", "1"], ["d", "01"]]),
        ("text,label\na,\"['x', 'y']\"\nb,[]", (), [["a", ("x", "y")], ["b", ()]]),
        (
            "text,sport,news\na,1,1\nb,0,1\nc,0,0",
            (1, [2, 3]),
            [["a", ("sport", "news")], ["b", ("news",)], ["c", ()]],
        ),
    ],
)
def test_odd_files_lose_and_shift_nothing(tmp_path, content, columns, expected):
    assert rows(saved(tmp_path / "t.csv", content), *columns) == expected


@pytest.mark.parametrize(
    "texts", [["Well, it was good"] * 3, ["a; b", "c; d", "e; f"], [*["plain"] * 40, "well, fine", "end"]]
)
def test_one_column_of_prose_is_not_cut_at_its_punctuation(tmp_path, texts):
    path = saved(tmp_path / "t.csv", "\n".join(["text", *texts]))
    assert list(read_corpus(path)) == [text for [text] in read_table(path, [1])] == texts


def test_a_few_labels_in_a_column_without_a_name_are_not_joined_to_the_text(tmp_path):
    path = saved(tmp_path / "t.csv", "".join(f"text {n},{'xy'[n % 2] * (n < 4)}\n" for n in range(60)))
    assert list(read_table(path, [1])) == [[f"text {n}"] for n in range(60)]


def test_rs_missing_labels_can_be_named(tmp_path):
    path = saved(tmp_path / "t.csv", "text,label\na,x\nb,NA\n")
    with pytest.warns(match="--missing-label"):
        assert rows(path)[1] == ["b", "NA"]
    assert rows(path, missing_label="NA")[1] == ["b", None]


def test_a_comma_inside_one_label_stays(tmp_path):
    path = saved(tmp_path / "t.csv", 'text,label\nt,"Yes, often"\nt,"Yes, once"\nt,No\n')
    assert read_labelled(path)["label"].tolist() == ["Yes, often", "Yes, once", "No"]


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("t.csv", "text,label\ncafé,x".encode("cp1252"), (), "--encoding"),
        ("t.csv", "text,label\na,x".encode("utf-16"), (), "--encoding"),
        ("t.csv", "txt,label\na,x", (), "no column 'text'. Its first row is: 'txt', 'label'"),
        ("t.csv", "text,label\na,x", (1, 3), "positions run from 1 to 2"),
        ("t.csv", "text,label,Label\na,x,y", (), "2 columns named"),
        ("t.csv", "text,label\na, b,x", (), "row 2: more cells"),
        ("t.csv", 'text,label\na,x\n"b,c,x\nd,y', (), "line 3: a quotation mark"),
        ("t.csv", "foo,bar\nbaz,qux", (1, 2), "--header or --no-header"),
        ("t.csv", "text,label\na,x|y\nb,x|z", (), "one label or several"),
        ("t.csv", "text,label\n" + "".join(f"x,text {n}\n" for n in range(30)), (), "30 different labels"),
        ("t.csv", "text,a,b\nt,1,0\nt,0,NA", ("text", ["a", "b"]), "but also 'na'"),
        ("t.csv", '"a","p"\n"a 15" screen","n"\n"b","p"', (1, 2), "line 2: a quotation mark"),
        ("t.csv", "text,label\n", (), "no rows"),
        ("t.csv", "\n\n", (), "is empty"),
        ("t.csv.gz", gzip.compress(b"text,label\n" * 999, mtime=0)[:40], (), "damaged"),
        ("t.jsonl", '{"text": "a", "label": 1}\n{"te', (), "line 2: not JSON"),
        ("t.xlsx", "text,label", (), "not a spreadsheet"),
        ("t.parquet", "text,label", (), "not a Parquet"),
    ],
)
def test_what_is_broken_or_ambiguous_gets_a_message_that_names_the_cause(
    tmp_path, name, content, columns, message
):
    with pytest.raises(ValueError, match=message):
        read_labelled(saved(tmp_path / name, content), *columns)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8"])
def test_a_named_encoding_is_used(tmp_path, encoding):
    assert rows(saved(tmp_path / "t.csv", "text,label\ncafé,x".encode(encoding)), encoding=encoding) == [
        ["café", "x"]
    ]


@needs_archives
def test_the_three_real_sets_load_with_their_published_rows_and_whole_texts():
    sms = read_labelled(ARCHIVES["sms"].path(), text=2, label=1)
    assert (len(sms), (sms["label"] == "spam").sum()) == (5574, 747)
    assert sms["text"].str.strip().tolist() == load_dataset("sms")["text"].str.strip().tolist()
    sentences = read_labelled(ARCHIVES["sentences"].path(), text=1, label=2)
    assert sentences["text"].str.strip().tolist() == load_dataset("sentences")["text"].tolist()
    assert len(sentences) == 3000

    [path] = data_folder().rglob("sms_spam_kaggle_csv.zip")
    with pytest.warns(match="50 texts"):
        kaggle = read_labelled(path, "v2", "v1", encoding="cp1252")
    assert len(kaggle) == 5572
    assert kaggle["text"][95].endswith('FML, PO Box 5249, MK17 92H. 450Ppw 16"')


DOCUMENTS = ["the first, long document", "a second one\x85of these"]


@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
)
def test_a_corpus_is_lines_or_a_folder_or_a_table_compressed_or_not(tmp_path, suffix, pack):
    assert (
        list(read_corpus(saved(tmp_path / f"c.txt{suffix}", pack("\r\n\r\n".join(DOCUMENTS).encode()))))
        == DOCUMENTS
    )
    table = pd.DataFrame({"n": [1, 2], "Answer": DOCUMENTS}).to_csv(index=False)
    assert list(read_corpus(saved(tmp_path / f"c.csv{suffix}", pack(table.encode())))) == DOCUMENTS
    (folder := tmp_path / "docs" / "deep").mkdir(parents=True)
    for name, text in {
        "a.TXT": DOCUMENTS[0],
        "b.md": DOCUMENTS[1],
        ".DS_Store": "\0",
        "README": "x",
        "c.pdf": "x",
    }.items():
        saved(folder / f"{name}{suffix}", pack(text.encode()))
    with pytest.warns(match=r"1 files \(.pdf\)"):
        assert list(read_corpus(tmp_path / "docs")) == DOCUMENTS


def test_a_corpus_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as zipped, tarfile.open(tmp_path / "c.tgz", "w:gz") as tar:
        for n, text in enumerate(DOCUMENTS):
            zipped.writestr(f"docs/{n}.txt", text)
            zipped.writestr(f"__MACOSX/docs/{n}.txt", "junk")
            tar.add(saved(tmp_path / f"{n}.txt", text), f"./{n}.txt")
    assert list(read_corpus(tmp_path / "c.zip")) == list(read_corpus(tmp_path / "c.tgz")) == DOCUMENTS


def test_an_export_holds_no_formula_and_keeps_numbers():
    harmless, risky = (
        ["-1", "+1", "-0.5", "-", "007", "a=b"],
        ["=1+1", "@SUM(A1)", "-1+A1", " =A1", "+cmd|x", "\t=1"],
    )
    text = as_csv(pd.DataFrame({"=name": [*harmless, *risky, 'a;=1 "b"'], "p": 0.5}))
    assert [row[0] for row in csv.reader(io.StringIO(text))] == [
        "'=name",
        *harmless,
        *(f"'{c}" for c in risky),
        'a;=1 "b"',
    ]
    assert '"a;=1 ""b"""' in text


def test_an_export_lays_out_nested_indexes_as_pandas_reads_them():
    table = pd.DataFrame(
        [[1.5, None]],
        pd.MultiIndex.from_tuples([("a", "b")]),
        pd.MultiIndex.from_product([["x"], ["y", "z"]]),
    )
    assert as_csv(table.rename_axis(["i", "j"]), index=True) == ",,x,x\ni,j,y,z\na,b,1.5,\n"
