import gzip
import io
import re
import tarfile

import numpy as np
import pandas as pd
import pytest
from conftest import needs_archives

from ldareg_core import load_dataset, load_records, match_literature, read_corpus, read_labelled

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


ARTICLES = ["On gout.\n\nIt hurts a lot. It passes.", "No abstract."]
EXPORTS = {
    "a.ris": "Provider: a database\n\nTY  - JOUR\n\nAU  - Lee, A\nT1  - On gout.\nAB  - It hurts\na lot.\n"
    "AB  - It passes.\nN1  - ASReview_relevant\nER  - \n\nTY  - JOUR\nTI  - No abstract.\n",
    "savedrecs.txt": "FN Web of Science\nVR 1.0\nPT J\nAU Lee, A\n   Kim, B\nTI On\n   gout.\n"
    "AB It hurts a lot. It passes.\nCR A cited work\nC3 A\n   place\nER\n\nPT J\nTI No abstract.\nER\n\nEF",
    "a.nbib": "\nPMID- 1\nTI  - On gout.\nAB  - It hurts\n      a lot. It passes.\nFAU - Lee, A\n\n"
    "PMID- 2\nTI  - No abstract.\n",
    "abstract-gout-set.txt": "1. J Ex. 2020 Jan;1(2):3-4. doi: \n10.1/x.\n\nOn gout.\n\n"
    "[Article in German]\n\nLee A(1), van Kim B(2).\n\nAuthor information:\n(1)A place.\n\n"
    "Comment in\n    J Ex. 2021;2:1.\n\n"
    "It hurts \na lot.\nIt passes.\n\n© 2020 The Authors.\n\nDOI: 10.1/x\nPMID: 1 [Indexed for MEDLINE]\n\n"
    "Conflict of interest statement: None.\n\n\n2. J Ex. 1999;1:1.\n\nNo abstract.\n\nLee A.\n\nPMID: 2\n",
    "wos.tsv": f"AU\tTI\tAB\tCR\nLee\tOn gout.\tIt hurts a lot. It passes.\t{'Cited. ' * 20}\n"
    "Kim\tNo abstract.\t\t\n",
    "scopus.csv": "Authors,Title,Abstract,References\n"
    f"Lee A,On gout.,It hurts a lot. It passes.,{'A cited work. ' * 9}\nLee A,No abstract.,,\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_each_articles_title_and_abstract(tmp_path, name, newline):
    (tmp_path / name).write_text("\ufeff" + EXPORTS[name], encoding="utf-8", newline=newline)
    assert list(read_corpus(tmp_path / name)) == ARTICLES
    if not name.endswith("sv"):
        table = read_labelled(tmp_path / name)
        assert table["text"].tolist() == ARTICLES
        assert table["label"].tolist() == ["relevant" if name == "a.ris" else None, None]
        (tmp_path / "more.txt").write_text(EXPORTS[name], encoding="utf-8")
        assert list(read_corpus(tmp_path)) == ARTICLES * 2


def test_what_only_resembles_an_export_is_read_whole(tmp_path):
    paper = "J Ex. 2020;1:1.\n\nOn gout.\n\nPMID: 123\n\nThe body of the paper."
    (tmp_path / "a.txt").write_text(paper)
    (tmp_path / "b.csv").write_text(
        f"author,title,abstract,article_body\nLee,On flu.,Short.,{'Long. ' * 5}\n"
    )
    (tmp_path / "refs.bib").write_text("@article{lee,\n title={Gout}}")
    with pytest.warns(match=r"\(.bib\)"):
        assert list(read_corpus(tmp_path)) == [paper, "Long. " * 5]


def test_pubmeds_csv_gives_the_titles(tmp_path):
    (tmp_path / "a.csv").write_text(f'PMID,Title,Authors\n1,On gout.,"{"Lee A, " * 9}"\n2,On flu.,Kim B\n')
    assert list(read_corpus(tmp_path / "a.csv")) == ["On gout.", "On flu."]


@pytest.mark.parametrize(
    "content",
    ["@article{lee,\n title={Gout}}", "%0 Journal Article\n%T Gout", "1: Lee A. Gout. J Ex.\n2020. PMID: 1."],
)
def test_other_exports_are_refused(tmp_path, content):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(ValueError, match="Export it as RIS"):
        list(read_corpus(tmp_path / "a.txt"))


def test_pubmeds_updates_revise_and_delete_earlier_records(tmp_path):
    def citation(pmid, title):
        inside = f"<PMID>{pmid}</PMID><ArticleTitle>{title}</ArticleTitle>"
        return f"<PubmedArticle><MedlineCitation>{inside}</MedlineCitation></PubmedArticle>"

    def deletion(pmid):
        return f"<DeleteCitation><PMID>{pmid}</PMID></DeleteCitation>"

    files = [
        "".join(citation(pmid, f"first {pmid}") for pmid in range(1, 6)),
        citation(2, "draft") + citation(2, "second 2") + citation(6, "gone") + deletion(3) + deletion(6),
        deletion(4) + deletion(5),
        citation(5, "restored 5"),
    ]
    for number, records in enumerate(files):
        content = gzip.compress(f"<PubmedArticleSet>{records}</PubmedArticleSet>".encode())
        (tmp_path / f"pubmed26n{number:04}.xml.gz").write_bytes(content)
    assert sorted(read_corpus(tmp_path)) == ["first 1", "restored 5", "second 2"]
    assert not list(read_corpus(tmp_path / "pubmed26n0002.xml.gz"))


def test_pmcs_bulk_folder_gives_the_latest_of_each_article_that_can_be_read(tmp_path):
    archives = {
        "oa_comm_xml.PMC000xxxxxx.baseline": {
            "PMC1.xml": "<p>old</p>",
            "PMC2.xml": "<p>cut",
            "PMC3.xml": "<p>3</p>",
        },
        "oa_comm_xml.incr.2026-01-02": {"PMC1.xml": "<p>new</p>"},
    }
    for name, members in archives.items():
        (tmp_path / f"{name}.filelist.csv").write_text("Article File,Article Citation\nPMC1.xml,J Ex. 2020\n")
        (tmp_path / f"{name}.filelist.txt").write_text(
            "Article File\tArticle Citation\nPMC1.xml\tJ Ex. 2020\n"
        )
        with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz") as tar:
            for member, body in members.items():
                info, content = (
                    tarfile.TarInfo(f"PMC000xxxxxx/{member}"),
                    f"<article>{body}</article>".encode(),
                )
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    with pytest.warns(match=r"1 files were left out. .*PMC2.xml is not well-formed"):
        assert sorted(read_corpus(tmp_path)) == ["3", "new"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.xml",
            "<article><body><p>Heart<break/>failure, H<sub>2</sub>O<list><list-item><label>a</label>"
            "<p>dose</p></list-item></list></p>"
            "<ref-list><title>Sources</title><ref><article-title>Cited</article-title>"
            "</ref></ref-list><sec><title>References</title><p>Lee A. Cited.</p></sec></body></article>",
        ),
        ("PMC1.txt", "\n==== Front\n==== Body\nHeart failure, H2O a dose\n==== Refs\nLee A. Cited."),
    ],
)
def test_references_go_and_words_stay_apart(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert list(read_corpus(tmp_path)) == ["Heart failure, H2O a dose"]
