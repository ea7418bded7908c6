"""Tables as survey, labelling and statistics tools export them."""

import json

import pandas as pd
import pytest
from test_tables import rows, saved

from ldareg_core import read_corpus, read_labelled
from ldareg_core.io.tables import Reading, read_table

TEXTS = [f"answer {letter} is somewhat long" for letter in "abcdefghijkl"]
LABELS = ["tax", "app", "tax"] * 4
CLEAN = [list(pair) for pair in zip(TEXTS, LABELS, strict=True)]

pytestmark = pytest.mark.filterwarnings("ignore:.*(header|totals)")


def lines(template):
    return "".join(template.format(n=n, text=t, label=c) + "\n" for n, (t, c) in enumerate(CLEAN, 1))


def labels_of(path, columns="label", **options):
    return read_labelled(path, label=columns, **options)["label"].tolist()


@pytest.mark.parametrize(
    "more",
    [
        'Start Date,Why?,Area\n"{""ImportId"":""a""}","{""ImportId"":""b""}","{""ImportId"":""c""}"',
        "Start Date,Tell us more,Area",
        ",Open-Ended Response,Response",
        "Beginn,Was fehlt Ihnen?,Worum geht es?",
        ",Tell us more,Overall subject",
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_further_header_rows_are_not_data(tmp_path, more, suffix):
    path = saved(
        tmp_path / "t.csv", f"StartDate,Q1,Q2\n{more}\n" + lines("2024-01-{n:02} 10:00,{text},{label}")
    )
    if suffix == ".xlsx":
        pd.read_csv(path).to_excel(path := tmp_path / "t.xlsx", index=False)
    assert rows(path, "Q1", "Q2") == CLEAN
    assert list(read_corpus(path)) == TEXTS


@pytest.mark.parametrize(
    "odd",
    [["Why is it so?", "txa"], ["Total", "tax"], ["total waste", "7"], ["ok", "tax?"], ["TOTAL 4471", "tax"]],
)
def test_an_odd_first_or_last_row_is_data(tmp_path, odd):
    line = f"NA,{','.join(odd)}\n"
    assert rows(saved(tmp_path / "t.csv", f"age,text,label\n{line}{lines('{n},{text},{label}')}{line}")) == [
        odd,
        *CLEAN,
        odd,
    ]


@pytest.mark.parametrize(
    "footer",
    [
        ",Total,12",
        ",Total number of responses received,12",
        ",Mean,2.9",
        "Yhteensä,,12",
        ",n = 12,12\nSource: our survey",
        ",合计,12",
    ],
)
def test_a_count_under_a_table_is_not_data(tmp_path, footer):
    assert (
        rows(saved(tmp_path / "t.csv", f"id,text,label\n{lines('{n},{text},{label}')}\n{footer}\n")) == CLEAN
    )


@pytest.mark.parametrize("n_copies", [1, 200])
@pytest.mark.parametrize("footer", ["Total,{},{}", "Σύνολο,{},{}\nShare,67%,33%", ",{},{}"])
def test_sums_under_ticks_are_not_data(tmp_path, footer, n_copies):
    body = "".join(f"{text},{label == 'tax':d},{label == 'app':d}\n" for text, label in CLEAN) * n_copies
    path = saved(tmp_path / "t.csv", f"text,tax,app\n{body}{footer.format(8 * n_copies, 4 * n_copies)}")
    assert labels_of(path, ["tax", "app"]) == [(label,) for label in LABELS] * n_copies


def test_a_subtotal_among_ticks_is_refused(tmp_path):
    path = saved(tmp_path / "t.csv", "text,a,b,c\n" + "t,1,0,0\n" * 9 + "Part one,9,4,7\n" + "t,0,1,1\n" * 9)
    with pytest.raises(ValueError, match="ticks, but also '9'"):
        labels_of(path, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("yes", "no", "tick"),
    [
        ("Checked", "Unchecked", None),
        ("Selected", "Not selected", None),
        ("JA", "nein", None),
        ("WAHR", "FALSCH", None),
        ("是", "否", None),
        ("✔\ufe0f", "x", None),
        ("trifft zu", "", None),
        ("kyllä", "ei", "Kyllä"),
        ("2", "1", "2"),
    ],
)
def test_ticks_in_any_words(tmp_path, yes, no, tick):
    path = saved(tmp_path / "t.csv", f"text,a,b\nt,{yes},{no}\nt,{no},{yes}\nt,{yes},{yes}\nt,,\n")
    assert labels_of(path, ["a", "b"], tick=tick) == [("a",), ("b",), ("a", "b"), None]
    if tick:
        with pytest.raises(ValueError, match="--tick"):
            labels_of(path, ["a", "b"])
        assert labels_of(path, ["a", "b"], tick="")[2] == (yes,)


@pytest.mark.parametrize(
    "cells",
    [
        ["['a b' 'c']", "['c']"],
        ["('a b', 'c')", "('c',)"],
        ["{'c', 'a b'}", "{'c'}"],
        ['c("a b", "c")', "c"],
        ["[a b, c]", "[c]"],
        ["[a b, c]", "c"],
        ["[u'a b', b'c']", "['c', None]"],
        ['{"a b",c}', "{c}"],
        ["[np.str_('a b'), np.str_('c')]", "array(['c'], dtype='<U1')"],
        ["{'a b': 1.0, 'c': 1.0}", "{'a b': 0.0, 'c': 1.0}"],
        ['{"a b": true, "c": true}', '{"choices": ["c"]}'],
    ],
)
def test_printed_lists_and_dicts_are_several_labels(tmp_path, cells):
    pd.DataFrame({"text": "t", "label": [*cells, None]}).to_csv(tmp_path / "t.csv")
    assert labels_of(tmp_path / "t.csv") == [("a b", "c"), ("c",), None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[3 12]", "[3]"], [("12", "3"), ("3",)]),
        (["[False  True]", "[True, True]"], [("label 2",), ("label 1", "label 2")]),
        (["[0. 1.]", "[1. 1.]"], [("label 2",), ("label 1", "label 2")]),
        (["{'a': 0, 'b': 0}", "{'a': 1, 'b': 0}"], [(), ("a",)]),
        *(
            (same, same)
            for same in (["[deleted]", "(none)"], ["[0,5]", "(5,9]"], ["(1)", "(2)"], ["(a) or (b)", "c"])
        ),
    ],
)
def test_other_brackets(tmp_path, cells, expected):
    pd.DataFrame({"text": "t", "label": cells}).to_csv(tmp_path / "t.csv")
    assert labels_of(tmp_path / "t.csv") == expected


@pytest.mark.parametrize(
    "label",
    [{"a": 0.7, "b": 0.3}, [[0, 4, "PERSON"]], [{"name": "a"}], "[['a'], ['b']]", "('a', 0.9)", "{a=1, b=0}"],
)
def test_nested_labels_are_refused(tmp_path, label):
    with pytest.raises(ValueError, match="nested data"):
        labels_of(saved(tmp_path / "t.jsonl", json.dumps({"text": "t", "label": label})))


def test_empty_lists_need_a_meaning(tmp_path):
    content = "".join(json.dumps({"text": "t", "label": each}) + "\n" for each in (["a", "b"], [], []))
    with pytest.raises(ValueError, match="'none apply' or 'not yet labelled'"):
        labels_of(path := saved(tmp_path / "t.jsonl", content))
    assert labels_of(path, none_label="[]") == [("a", "b"), (), ()]
    assert labels_of(path, missing_label="[]") == [("a", "b"), None, None]
    assert labels_of(saved(path, content + '{"text": "t"}')) == [("a", "b"), (), (), None]


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("order", [("n", "text", "label"), ("text", "label"), ("label", "text")])
@pytest.mark.parametrize("last", [3, 8])
def test_two_stray_quotation_marks_swallow_no_rows(tmp_path, separator, order, last):
    table = pd.DataFrame(CLEAN, columns=["text", "label"]).assign(n=list(map(str, range(12))))
    table.loc[2, "text"], table.loc[last, "text"] = '"Smart phone', 'only 12"'
    table.loc[5, "label"] = ""
    content = "\n".join(map(separator.join, [order, *table[list(order)].to_numpy()]))
    assert rows(saved(tmp_path / "t.csv", content)) == [[t, c or None] for t, c, _ in table.to_numpy()]


def test_letters_with_a_comma_on_each_line_stay_whole(tmp_path):
    expected = [*CLEAN, ["Hello,\nthanks", "tax"], ["Hi,\nwell,\nbye", None], ["unread", None]]
    pd.DataFrame(expected, columns=["text", "label"]).to_csv(tmp_path / "t.csv", index=False)
    assert rows(tmp_path / "t.csv") == expected


def test_stray_quotation_marks_with_no_label_to_go_by_are_refused(tmp_path):
    path = saved(tmp_path / "t.csv", "\n".join(["text", *TEXTS, '"Smart', *TEXTS, 'only 12"']))
    with pytest.raises(ValueError, match="line 14: a quotation mark joins 14 lines"):
        list(read_corpus(path))
    assert [len(list(read_table(path, ["text"], Reading(quoting=each)))) for each in (False, True)] == [
        26,
        13,
    ]


@pytest.mark.parametrize("order", [["text", "label"], ["label", "text"], ["id", "text", "label"], ["text"]])
@pytest.mark.parametrize(
    "text",
    [
        "I paid $1,200\nand it never came",
        "On March 3, 2\n2,500 lost",
        "Late, all:\n12, 13, 14 of them",
        "Hi\nit is lost\nthanks\nBob",
    ],
)
def test_a_cell_of_several_lines_stays_whole_beside_numbered_labels(tmp_path, order, text):
    table = pd.DataFrame({"id": range(13), "text": [*TEXTS, text], "label": [1, 2] * 6 + [1]})
    table[order].to_csv(tmp_path / "t.csv", index=False)
    assert [cell for [cell] in read_table(tmp_path / "t.csv", ["text"])] == [*TEXTS, text]


def test_columns_that_are_not_read_cost_no_row(tmp_path):
    table = pd.DataFrame(
        [["Unread", None], *CLEAN, ["Great app", "app"]], columns=["text", "label"], dtype=object
    )
    table.assign(note=["Is this sarcasm?", *["ok"] * 13], likes=[None, 1, 1, 1, *[0] * 9, 3]).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert rows(tmp_path / "t.csv") == table.to_numpy().tolist()


def test_subtotals_go_and_all_rows_keeps_them(tmp_path):
    path = saved(
        tmp_path / "t.csv", "text,label\n" + (lines("{text},{label}") + "Subtotal,12\n") * 2 + "Total,24"
    )
    assert rows(path) == CLEAN * 2
    assert len(rows(path, all_rows=True)) == 27


def test_a_json_record_with_a_list_of_authors_is_one_document(tmp_path):
    record = {"text": TEXTS[0], "authors": [{"name": "Lee"}, {"name": "Kim"}]}
    assert list(read_corpus(saved(tmp_path / "t.json", json.dumps(record)))) == TEXTS[:1]
    with pytest.raises(ValueError, match="nested under 'row'"):
        list(read_corpus(saved(tmp_path / "t.json", json.dumps({"rows": [{"n": 1, "row": record}]}))))


def test_folders_of_tables_or_of_lines_are_not_a_document_per_file(tmp_path):
    for label in ("app", "tax"):
        (tmp_path / label).mkdir()
        saved(tmp_path / label / "all.txt", "\n".join(TEXTS))
    assert rows(tmp_path) == [[text, label] for label in ("app", "tax") for text in TEXTS]
    for label in ("app", "tax"):
        saved(tmp_path / label / "data.csv", "text,label\n" + lines("{text},{label}"))
    with pytest.warns(match="only the 2 tables"):
        assert rows(tmp_path) == CLEAN * 2


@pytest.mark.filterwarnings("ignore:.*spilled")
def test_the_rest_of_a_line_is_its_text(tmp_path):
    assert rows(saved(tmp_path / "t.txt", lines("{label} {text}")), 2, 1, separator=" ") == CLEAN
    ragged = [[text + ", and more" * (n % 3), label] for n, (text, label) in enumerate(CLEAN)]
    assert rows(saved(tmp_path / "t.csv", "".join(f"{c},{t}\n" for t, c in ragged)), 2, 1) == ragged
    fasttext = saved(tmp_path / "t.txt", "__label__a __label__b one, two\n__label__a three\n")
    expected = [["one, two", ("__label__a", "__label__b")], ["three", ("__label__a",)]]
    assert rows(fasttext) == rows(fasttext, 2, 1, separator=" ") == expected


RECORDS = [{"text": text, "label": label} for text, label in CLEAN]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value",
    [
        RECORDS,
        {"version": "1", "data": RECORDS},
        {"result": {"items": RECORDS}},
        json.loads(pd.DataFrame(RECORDS).to_json(orient="table")),
    ],
)
def test_records_are_found_in_json(tmp_path, value, indent):
    path = saved(tmp_path / "t.json", "\n" + json.dumps(value, indent=indent))
    assert rows(path) == CLEAN
    assert list(read_corpus(path)) == TEXTS


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"train": RECORDS, "test": RECORDS}, "several lists of records: train, test"),
        *(
            (pd.DataFrame(RECORDS).to_dict(form), "columns, not records")
            for form in ("list", "dict", "split")
        ),
    ],
)
def test_other_shapes_of_json_are_refused(tmp_path, value, message):
    with pytest.raises(ValueError, match=message):
        rows(saved(tmp_path / "t.json", json.dumps(value, indent=1)))


def test_a_folder_per_label(tmp_path):
    files = {"app/1": '"So," I said\n\nno', "app/2.txt": "both", "new.txt": "unread", "tax/2.txt": "both"}
    for name, text in files.items():
        (path := tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        saved(path, text)
    assert rows(tmp_path, id="id") == [
        [files["app/1"], ("app",), "app/1"],
        ["both", ("app", "tax"), "app/2.txt"],
        ["unread", None, "new.txt"],
    ]
    saved(tmp_path / "notes.txt", "so that the labels' folders lie two down")
    with pytest.raises(ValueError, match=r"such as .*train"):
        rows(tmp_path)


def test_a_few_files_of_many_lines_need_an_answer(tmp_path):
    for name in "ab":
        saved(tmp_path / f"{name}.txt", "\n".join(TEXTS))
    with pytest.raises(ValueError, match="--corpus-lines or --no-corpus-lines"):
        list(read_corpus(tmp_path))
    assert [len(list(read_corpus(tmp_path, lines=answer))) for answer in (True, False)] == [24, 2]


@pytest.mark.parametrize("content", [lines("{label}\t{text}"), "id,comment\n" + lines("{n},{text}")])
def test_a_table_that_is_named_txt_gives_a_corpus_its_texts_alone(tmp_path, content):
    assert list(read_corpus(saved(tmp_path / "t.txt", content))) == TEXTS
