import gzip
import re

import numpy as np
import pandas as pd
import pytest
from conftest import needs_archives

from ldareg_core import load_dataset, load_records, match_literature, read_corpus

FEATURES = pd.DataFrame(
    [
        ("aki", "diagnosis", "Acute kidney failure, unspecified"),
        ("diabetes", "diagnosis", "Diabetes mellitus without mention of complication, type II"),
        ("low potassium", "diagnosis", "Hypopotassemia"),
        ("metoprolol", "drug", "Metoprolol Tartrate 25 mg (Lopressor)"),
        ("metoprolol xl", "drug", "Metoprolol Succinate XL"),
        ("bag", "drug", "Bag"),
        ("urine glucose", "lab", "Glucose in urine"),
        ("unnamed", "lab", ""),
    ],
    columns=["name", "kind", "description"],
)


def test_the_loose_rule_finds_other_wordings_and_counts_once_per_sentence():
    articles = [
        "Renal failures in diabetics, and more diabetes. Diabetes again, with hypokalemia.",
        "A bag of metoprolol. Glucose was high. So was the urine.",
        "The kidney was fine although the long operation was a failure.",
    ]
    found = match_literature(articles + articles, FEATURES, min_features=1)
    assert found.documents == [
        ["aki", "diabetes", "diabetes", "low potassium"],
        ["metoprolol", "metoprolol xl"],
    ]
    assert found.n_read == 3
    assert found.coverage["matched"].to_dict() == {"diagnosis": 3, "drug": 2, "lab": 0}
    assert found.examples.query("name == 'metoprolol'")["sentence"].tolist() == ["A bag of metoprolol"]
    # Two features of one wording count as one.
    assert len(match_literature(articles, FEATURES, min_features=2).documents) == 1


def test_the_papers_rule_equals_a_literal_search():
    rng, words = np.random.default_rng(0), [f"W{n}" for n in range(12)]
    descriptions = [" of ".join(rng.choice(words, rng.integers(1, 4))) + " (W0) 5 mg" for _ in range(30)]
    articles = [". ".join(" ".join(rng.choice(words, 5)) for _ in range(4)) for _ in range(700)]
    features = pd.DataFrame({"name": map(str, range(30)), "kind": "drug", "description": descriptions})
    expected = [
        [
            str(n)
            for n, text in enumerate(descriptions)
            for sentence in article.split(". ")
            if set(re.findall(r"W\d+", text.partition("(")[0])) <= set(sentence.split())
        ]
        for article in articles
    ]
    assert match_literature(articles, features, rule="paper", min_features=1).documents == [
        e for e in expected if e
    ]


@pytest.mark.parametrize("articles", [[], ["Nothing here."], ["Diabetes and renal failure."]])
def test_a_corpus_too_small_for_its_topics_is_refused(articles):
    with pytest.raises(ValueError, match="too small for 50 topics"):
        match_literature(articles, FEATURES).corpus(50)


def test_pubmed_jats_and_ohsumed_are_read_without_their_references(tmp_path):
    citation = "<PubmedArticle><ArticleTitle>On <i>gout</i></ArticleTitle><Abstract><AbstractText>It hurts.</AbstractText></Abstract><ReferenceList><ArticleTitle>Cited</ArticleTitle></ReferenceList></PubmedArticle>"  # noqa: E501
    (tmp_path / "a.xml.gz").write_bytes(
        gzip.compress(f"<PubmedArticleSet>{citation * 2}</PubmedArticleSet>".encode())
    )
    (tmp_path / "b.nxml").write_text(
        '<!DOCTYPE article PUBLIC "-//NLM//DTD JATS" "JATS.dtd"><article><front>'
        "<article-title>T</article-title></front>"
        "<body><sec><title>S</title><p>&alpha;-blockers<xref>12</xref> work.</p></sec></body>"
        "<back><article-title>Cited</article-title></back></article>"
    )
    (tmp_path / "ohsumed.87").write_text(
        ".I 1\n.U\n870\n.M\nMeSH\n.T\nOne.\n.W\nTwo.\n.A\nAuthor\n.I 2\n.T\nThree.\n"
    )
    expected = ["On gout\n\nIt hurts."] * 2 + ["T\n\nS\n\nα-blockers work.", "One.\n\nTwo.", "Three."]
    assert list(read_corpus(tmp_path)) == expected


@pytest.mark.parametrize(
    ("content", "message"), [("<article><p>cut", "not well-formed"), ("<html/>", "no article")]
)
def test_other_xml_gets_a_clear_error(tmp_path, content, message):
    (tmp_path / "a.xml").write_text(content)
    with pytest.raises(ValueError, match=message):
        list(read_corpus(tmp_path))


@needs_archives
def test_ohsumed_gives_each_demo_a_corpus():
    abstracts = load_dataset("ohsumed")["text"]
    for demo in ("mimic-iii-demo", "mimic-iv-demo"):
        found = match_literature(abstracts, load_records(demo).features)
        assert len(found.corpus(50)) >= 2000
        assert found.coverage.loc["diagnosis", "share"] >= 0.7
