import unicodedata
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from ldareg_core import EventSequence, Tokenizer
from ldareg_core.text.counting import WordCounter
from ldareg_core.text.documents import read_documents
from ldareg_core.text.features import fit_features
from ldareg_core.text.scanning import scan

LETTER = r"[\p{L}--[\p{Han}\p{Hiragana}\p{Thai}]]"
LITERAL = regex.compile(
    rf"(?V1)(?:{LETTER}|\p{{N}})(?:{LETTER}|[\p{{N}}\p{{M}}]|'(?={LETTER})|(?<=\p{{N}})[.,](?=\p{{N}}))*"
    r"|[\p{L}\p{Sc}\p{So}!?]\p{M}*"
)


def read(data, vocabulary=None):
    return read_documents(data, Tokenizer(), vocabulary)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Not good, and it doesn’t improve.", "not good and it doesn't improve"),
        ("Vitamin D; ICD 401.9.", "vitamin d icd 401.9"),
        ("'quoted' end.Next £5!", "quoted end next £ 5 !"),
        ("我爱NLP", "我 爱 nlp"),
        ("Привет, हिन्दी cafe\u0301 😀", "привет हिन्दी café 😀"),
        ("NA \ud800 007", "na 007"),
        ("İSTANBUL İstanbul I\u0307stanbul", "istanbul istanbul istanbul"),
        ("don´t don`t don‘t donʼt don\x92t", "don't don't don't don't don't"),
        ("co\u00adop co\u00ad\nop co\u200bop co\u2060op \ufeffco\u200dop\u200e", "coop coop coop coop coop"),
        ("cafe\u200b\u0301 ❤\ufe0f ❤", "café ❤ ❤"),
    ],
)
def test_tokens(text, tokens):
    assert Tokenizer()(text) == tokens.split()


@given(
    st.lists(st.text("abAé1２.,'’ -_\n!£😀我のกिß\u0301", max_size=30), max_size=6),
    st.sets(st.sampled_from("ab1")),
)
def test_the_compiled_scan_equals_a_literal_pattern(texts, stop_words):
    words, ids, offsets = Tokenizer(stop_words=stop_words).encode(texts)
    assert len(set(words)) == len(words)
    for text, start, stop in zip(texts, offsets[:-1], offsets[1:], strict=True):
        expected = LITERAL.findall(unicodedata.normalize("NFKC", text).replace("’", "'").lower())
        assert [words[i] for i in ids[start:stop]] == [token for token in expected if token not in stop_words]


@given(
    st.lists(st.text("abA1.'’ !我\u0301", max_size=20), min_size=1, max_size=6),
    st.lists(st.text("ab1.' 我", max_size=3), min_size=1, max_size=80, unique=True),
    st.sets(st.sampled_from("ab1")),
    st.booleans(),
)
def test_counting_known_words_equals_reading_all(texts, vocabulary, stop_words, lowercase):
    tokenizer = Tokenizer(lowercase, stop_words)
    counts = WordCounter(vocabulary, tokenizer)(texts)
    assert counts.has_canonical_format
    assert counts.toarray().tolist() == [[tokenizer(text).count(w) for w in vocabulary] for text in texts]


def test_counts_agree_across_chunks_and_with_a_large_vocabulary():
    words, rng = [f"w{n}" for n in range(6400)], np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(9000, size=size)) for size in [0, 40_000, *range(300), 0]]
    expected = read(texts).matrix({word: column for column, word in enumerate(words)})
    assert (WordCounter(words, Tokenizer())(pd.Series(texts)) != expected).nnz == 0


def test_words_that_are_nearly_alike_keep_their_own_fingerprints():
    pattern = "a"
    for _ in range(11):  # Thue–Morse, on which polynomial hashes collide
        pattern += (opposite := pattern.translate(str.maketrans("ab", "ba")))
    words = [*map(str, range(500_000)), *map("".join, product("abqя", repeat=8)), pattern[:1024], opposite]
    assert len(np.unique(scan(words).fingerprints)) == len(words)


def test_case_can_be_kept():
    assert Tokenizer(lowercase=False, stop_words=["the"])("The US and the us") == ["The", "US", "and", "us"]


@pytest.mark.parametrize(
    "data",
    [
        ["b a b", "", "c zzz"],
        iter(["b a b", "", "c zzz"]),
        pd.Series(["b a b", "", "c zzz"], index=[7, 3, 5]),
        pd.DataFrame({"text": ["b a b", "", "c zzz"]}),
        np.array(["b a b", "", "c zzz"]),
        [["b", "a", "b"], [], ["c", "zzz"]],
        [["b a b"], [""], ["C zzz"]],
        [("b a b",), ("",), ("c",)],
        pl.DataFrame({"text": ["b a b", "", "c zzz"]}),
        pl.Series(["b a b", "", "c zzz"]),
        pl.Series([["b", "a", "b"], [], ["c", "zzz"]]),
        pa.table({"text": ["b a b", "", "c zzz"]}),
        pl.DataFrame({"c": [0, 0, 1], "b": [2, 0, 0], "a": [1, 0, 0]}),
        pa.table({"c": [0, 0, 1], "b": [2, 0, 0], "a": [1, 0, 0]}),
        [EventSequence([{"b": 2}, ["a"]]), EventSequence([]), EventSequence([["c"], [], ["zzz"]])],
        np.array([[1, 2, 0], [0, 0, 0], [0, 0, 1]]),
        [[1, 2, 0], [0, 0, 0], [0, 0, 1]],
        sparse.coo_matrix([[1, 2, 0], [0, 0, 0], [0, 0, 1]]),
        pd.DataFrame({"c": [0, 0, 1], "b": [2, 0, 0], "a": [1, 0, 0]}),
    ],
)
def test_every_form_of_input_gives_the_same_counts(data):
    counts = read(data, ["a", "b", "c"]).matrix({"a": 0, "b": 1, "c": 2})
    assert counts.toarray().tolist() == [[1, 2, 0], [0, 0, 0], [0, 0, 1]]


def test_ids_agree_across_chunks():
    documents = read(f"w{n % 2500} common" for n in range(5000))
    assert documents.words[documents.ids[-2]] == "w2499"
    assert documents.matrix().sum(axis=0)[documents.words.index("common")] == 5000


def test_a_missing_text_keeps_its_row_and_is_not_the_word_nan():
    with pytest.warns(UserWarning, match="3 missing texts"):
        documents = read([None, "a", float("nan"), pd.NA])
    assert (len(documents), documents.words) == (4, ["a"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("one text", "Wrap it in a list"),
        ([b"bytes"], "got bytes"),
        (["text", 7], "got int"),
        (["text", EventSequence([["a"]])], "all EventSequences"),
        ([[["a"], ["b"]]], "use EventSequence"),
        (pd.DataFrame({"id": ["1"], "text": ["a"]}), "only the column"),
        (np.ones((2, 3)), "one column for each"),
        (-np.ones((2, 2)), "not negative"),
    ],
)
def test_unreadable_input_says_why(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(data, ["a", "b"])


def test_tfidf_equals_scikit_learns(corpus):
    documents = read(corpus[:50])
    features = fit_features(documents, "tfidf", None)
    expected = TfidfVectorizer(sublinear_tf=True, vocabulary=features.vocabulary).fit_transform(corpus[:50])
    assert_allclose(features.transform(documents).toarray(), expected.toarray(), atol=1e-6)


def test_a_word_that_is_rare_in_the_corpus_but_everywhere_in_the_task_counts_as_common():
    documents = read(["header a", *["header"] * 99])
    features = fit_features(documents, "tfidf", None, ["header", "a"], np.array([1e-4, 1e-4]))
    assert features.idf == pytest.approx([1, 1 + np.log(1e4)], abs=0.02)


def test_sequences_are_padded_on_the_left_and_lose_no_word():
    features = fit_features(read(["a b c"]), "counts", max_steps=25)
    steps = features.transform(read(["b a", "a a b b c a"])).toarray().reshape(2, 3, 3)
    assert steps.tolist() == [[[0, 0, 0], [0, 1, 0], [1, 0, 0]], [[2, 0, 0], [0, 2, 0], [1, 0, 1]]]


def test_empty_bags_keep_their_place_in_time():
    documents = read([EventSequence([{"a": 2, "b": 1}, [], ["b"], []])])
    steps = fit_features(documents, "counts", max_steps=25).transform(documents)
    assert steps.toarray().tolist() == [[2, 1], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("weighting", ["tfidf", "binary", "counts"])
def test_a_texts_steps_add_up_to_its_bag(corpus, weighting):
    documents = read(corpus[:20])
    steps, bag = (fit_features(documents, weighting, n).transform(documents).toarray() for n in (7, None))
    assert_allclose(steps.reshape(20, 7, -1).sum(axis=1), bag, atol=1e-6)


def test_without_a_vocabulary_only_long_tokens_are_taken_for_texts():
    assert read([["ICD9:401.9"], ["Heart Failure"]]).words == ["ICD9:401.9", "Heart Failure"]
    assert read([["A text of five words"]]).words == ["a", "text", "of", "five", "words"]


def test_a_single_known_token_is_not_taken_for_a_text():
    assert read([["low potassium"], ["Two words"]], ["low potassium"]).words == [
        "low potassium",
        "two",
        "words",
    ]


@pytest.mark.parametrize(
    "table", [[["7", "a text of some words"]] * 3, pl.DataFrame({"id": ["7"], "text": ["a text"]})]
)
def test_a_table_of_several_columns_is_refused(table):
    with pytest.raises(ValueError, match="2 columns"):
        read(table, ["a", "text"])
