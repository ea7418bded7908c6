"""Scores, thresholds, shares and flags, against a truth that is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from ldareg_core import LDARegClassifier
from ldareg_core.evaluation import shares, thresholds
from ldareg_core.evaluation.noise import chance_of_slip
from ldareg_core.io.label_cells import likely_typos
from ldareg_core.labelling.choosing import most_telling
from ldareg_core.labelling.screening import Screening
from ldareg_core.nn.newton import find_mode
from ldareg_core.priors import posterior
from ldareg_core.workflow.fitting import Target, fit_table
from ldareg_core.workflow.folds import Labelled, Refitter
from ldareg_core.workflow.report import write_report

NAMES = np.array(["sport", "money", "health", "music"], dtype=object)


def partly(texts, labels, n_labels):
    return pd.DataFrame(
        {"text": texts, "label": pd.Series(list(labels[:n_labels]), dtype=object)}, range(len(texts))
    )


def test_a_typo_moves_no_score_and_is_pointed_out(planted, topics):
    texts, labels = planted.sample(150, seed=2, purity=0.5)
    clean = partly(texts, NAMES[labels % 2], 150)
    mistyped = clean.copy()
    mistyped.loc[[3, 9], "label"] = clean["label"][3][:-1], clean["label"][9] + "y"
    one, other = (fit_table(table, topics) for table in (clean, mistyped))
    assert_allclose(*(each.validation.scores()[["AUC", "macro F1"]][:1] for each in (one, other)), atol=0.03)
    assert f"in row 4 a typo for {clean['label'][3]!r}?" in repr(other)
    assert other.mislabels["suggested"][:2].to_dict() == clean["label"][[3, 9]].to_dict()


@pytest.mark.parametrize(
    ("counts", "typos"),
    [
        ({"excluded": 200, "included": 4, "maybe": 9}, {}),
        ({"irrelevant": 200, "relevant": 4, "unsure": 9}, {}),
        ({"typical": 200, "atypical": 4}, {}),
        ({"class 1": 200, "class 2": 1, "other": 9}, {}),
        (
            {"positive": 50, "negative": 50, "postive": 1, "neg": 2},
            {"postive": "positive", "neg": "negative"},
        ),
    ],
)
def test_a_rare_opposite_is_no_typo(counts, typos):
    assert likely_typos(counts) == typos


def test_chosen_labels_do_not_lower_the_score(planted, topics):
    (texts, labels), (new, truth) = (planted.sample(n, seed=n, length=5, purity=0.55) for n in (2000, 3000))
    table = partly(texts, NAMES[labels], 200)
    sheet = fit_table(table, topics, n_folds=0).to_label
    sheet["label"] = NAMES[labels][sheet["row"] - 1]
    outcome = fit_table(table, topics, add=sheet)
    _, low, high = outcome.validation.accuracy()
    assert low < outcome.classifier.score(new, NAMES[truth]) < high
    assert (sheet["guess"] == sheet["label"])[sheet["pick"] == "chosen"].mean() < low - 0.1


def test_a_model_that_knows_nothing_has_an_auc_of_a_half(planted, topics):
    """Pooled folds would rank each rare text lowest, since its own fold has one example less."""
    scores = []
    for seed in range(5):
        texts = planted.sample(100, seed=seed)[0]
        scores.append(fit_table(partly(texts, np.arange(100) < 8, 100), topics).validation.scores()["AUC"])
    assert pd.concat(scores, axis=1).mean(axis=1).between(0.38, 0.62).all()


@pytest.mark.parametrize("has_encoder", [False, True])
def test_a_quick_refit_is_the_mode_without_those_labels(
    planted, corpus, topics, encoder, monkeypatch, has_encoder
):
    texts, labels = map(np.array, planted.sample(80, seed=2, purity=0.5))
    topics = topics.with_encoder(corpus[:100], encoder) if has_encoder else topics
    data = Labelled(texts.astype(object), labels, None)
    ours = Refitter.fit(LDARegClassifier(topics, random_state=0), data)
    splits = [(np.arange(20, 80), np.arange(20)), (np.arange(80), np.arange(0))]
    part, whole = ours.predict(splits, texts.tolist())
    assert_allclose(whole.others, ours.model.predict_proba(texts), atol=0.02)
    assert (
        part.scored[np.arange(20), labels[:20]].mean()
        < whole.others[np.arange(20), labels[:20]].mean() - 0.05
    )

    def from_nothing(design, targets, base, trusts, start=None):
        """And with nonsense in place of the omitted labels."""
        targets = targets[np.where(trusts[:, 0], np.arange(len(trusts)), 50)]
        return find_mode(design, targets, base, trusts, tolerance=1e-7)

    monkeypatch.setattr(posterior, "find_mode", from_nothing)
    assert_allclose(part.scored, ours.predict(splits[:1])[0].scored, atol=0.02)


def test_two_examples_of_each_label_cannot_show_that_the_corpus_helped(planted, topics):
    texts, labels = planted.sample(24, seed=3, length=4, purity=1)
    labels = [f"{label} {np.sum(labels[:n] == label) // 2}" for n, label in enumerate(labels)]
    found = fit_table(pd.DataFrame({"text": texts, "label": labels}), topics, encoder=None).validation
    lead, low, _ = found.lead_over("without the corpus")
    assert low < 0 and lead > 20


def test_a_perfect_ranking_of_few_texts_still_has_an_interval(planted, topics):
    texts, labels = planted.sample(24, seed=2, length=30, purity=1)
    auc, low, high = fit_table(partly(texts, labels == 0, 24), topics).validation.scores().iloc[0, :3]
    assert (auc, high) == pytest.approx((1, 1))
    assert 0.7 < low < 0.93


def ranked(rng, n_texts):
    chances = special.expit(rng.normal(-2, 3, n_texts))
    return rng.random(n_texts) < chances, chances


@pytest.mark.parametrize(("measure", "target"), [("precision", 0.8), ("recall", 0.8), ("recall", 0.95)])
def test_a_threshold_keeps_its_promise_nine_times_in_ten(measure, target):
    rng = np.random.default_rng(0)
    (wanted, scores), reached = ranked(rng, 50_000), []
    for _ in range(300):
        level, n_more = getattr(thresholds, f"for_{measure}")(*ranked(rng, 500), target)
        if not n_more:
            given = scores > level
            reached.append((given & wanted).sum() / (given if measure == "precision" else wanted).sum())
    assert len(reached) > 200
    assert np.mean(np.array(reached) >= target) >= 0.9
    assert np.median(reached) < target + 0.1


def test_the_labels_that_are_asked_for_are_enough():
    truth, scores = np.arange(100) < 10, np.linspace(0.9, 0.1, 100)
    for find, target in [(thresholds.for_recall, 0.95), (thresholds.for_precision, 0.8)]:
        times = int(np.ceil(find(truth, scores, target).n_more_labels / 100)) + 1
        assert 1 < times < 20
        assert not find(np.tile(truth, times), np.tile(scores, times), target).n_more_labels
    assert thresholds.for_precision(truth, scores[::-1], 0.8) == (1, np.inf)


def test_a_label_that_cannot_be_precise_is_not_predicted(planted, topics):
    texts, labels = planted.sample(700, seed=2)
    luck = np.random.default_rng(0).random(700) < 0.3
    sets = [
        ("real",) * int(label == 0) + ("luck",) * int(lucky)
        for label, lucky in zip(labels, luck, strict=True)
    ]
    outcome = fit_table(partly(texts, sets, 300), topics, target=Target("precision", 0.8))
    assert set(outcome.predictions["label"]) == {"real", ""}
    assert outcome.validation.per_class()["recall"]["luck"] == 0
    assert "does not reach a precision of 0.8 for 'luck', and so never predicts it" in repr(outcome)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_slips_are_flagged_and_a_models_own_errors_are_not(n_classes):
    rng = np.random.default_rng(0)
    chances = special.softmax(rng.normal(0, 3, (1000, n_classes)), axis=1)
    truth = rng.multinomial(1, chances).astype(bool)
    assert (chances[truth] < 0.25).sum() > 30
    assert (chance_of_slip(truth, chances, False) > 0.75).sum() <= 5
    truth[:100] = np.roll(truth[:100], 1, axis=1)
    flagged = np.flatnonzero(chance_of_slip(truth, chances, False) > 0.75)
    assert len(flagged) > 10
    assert (flagged < 100).mean() > 0.7


def test_a_rare_label_is_not_explained_away_as_slips():
    rng = np.random.default_rng(0)
    chances = special.expit(rng.normal(-3.3, 0.5, 1000))
    truth = rng.random(1000) < 1.3 * chances
    assert chance_of_slip(np.c_[~truth, truth], np.c_[1 - chances, chances], False).max() < 0.75


def test_shares_agree_with_ppi_python():
    rng = np.random.default_rng(0)
    (truth, predicted), (_, others) = ranked(rng, 400), ranked(rng, 5000)
    truth, predicted, others = truth.astype(float), predicted**2, others**2
    columns = truth[:, None], predicted[:, None], others[:, None]
    for weight in (0.0, 1.0, None):
        ours = shares.weight_of(*columns) if weight is None else weight
        theirs = np.ravel(
            [
                ppi_mean_pointestimate(truth, predicted, others, lam=weight),
                *ppi_mean_ci(truth, predicted, others, 0.05, lam=weight),
            ]
        )
        assert_allclose(shares.estimate(*columns, ours, np.arange(400), False).iloc[0], theirs, atol=3e-4)
        assert_allclose(shares.estimate(*columns, ours, np.arange(400)).iloc[0], theirs, atol=4e-3)


def test_the_share_of_a_rare_label_is_covered():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        chances = special.expit(rng.normal(-6, 2.5, (3000, 1)))
        truth = (rng.random((3000, 1)) < chances).astype(float)
        parts = truth[:60], chances[:60], chances[60:]
        _, low, high = shares.estimate(*parts, shares.weight_of(*parts), np.arange(60)).iloc[0]
        held.append(low <= truth.mean() <= high)
    assert np.mean(held) >= 0.93


def test_labels_that_were_picked_by_class_give_no_shares(planted, topics, tmp_path):
    texts, labels = planted.sample(1200, seed=2)
    order = np.r_[np.flatnonzero(labels == 0)[:100], np.flatnonzero(labels > 0)]
    table = partly(np.array(texts)[order], np.where(labels[order] == 0, "rare", "usual"), 1000)
    table.loc[np.r_[60:100, 160:1000], "label"] = None
    outcome = fit_table(table, topics)
    assert outcome.shares.empty
    assert "do not seem to be a random sample" in write_report(outcome, tmp_path).read_text(encoding="utf-8")
    assert len(outcome.validation.rows) == 120
    assert (outcome.to_label["pick"] == "random").sum() == 50
    assert len(fit_table(table, topics, random_sample=True).shares) == 2
    assert "labels of random rows" in repr(fit_table(table, topics, random_sample=False))


def test_the_stopping_rule_equals_its_definition():
    rng = np.random.default_rng(0)
    for n_read in (5, 200, 600):
        finds = rng.random(n_read) < np.linspace(0.7, 0, n_read) ** 3
        n_found, n_left = 3 + finds.sum(), 800 - n_read
        n_missed = next(n for n in range(99) if n_found / (n_found + n) < 0.95)
        literal = min(
            stats.hypergeom.cdf(k := finds[n_read - n :].sum(), n_left + n, n_missed + k, n)
            for n in range(1, n_read + 1)
        )
        assert Screening(finds, 3, n_left).risk() == pytest.approx(literal)


def test_each_pick_lowers_the_doubtful_texts_variance_most():
    rng = np.random.default_rng(0)
    places, doubts = rng.normal(size=(40, 6)), rng.random(30)
    places -= places.mean(axis=0)
    places /= np.sqrt(np.square(places).sum(axis=1).mean())

    def left(known):
        covariance = np.linalg.inv(np.eye(6) + places[known].T @ places[known] / 2)
        return doubts**2 @ np.diag(places[:30] @ covariance @ places[:30].T)

    known = list(range(30, 40))
    for _ in range(5):
        gains = {n: doubts[n] ** 2 * (left(known) - left([*known, n])) for n in range(30) if n not in known}
        known.append(max(gains, key=gains.get))
    assert most_telling(places, doubts, 5).tolist() == known[10:]


def test_a_report_says_what_it_is_and_defines_its_columns(planted, topics, tmp_path):
    texts, labels = planted.sample(400, seed=2, purity=0.5)
    table = partly(texts, NAMES[labels], 120)
    table.attrs["source"] = "<i>survey.csv"
    outcome = fit_table(table, topics)
    page = write_report(outcome, tmp_path).read_text(encoding="utf-8")
    assert f"120 labelled texts of &lt;i&gt;survey.csv, on {outcome.time.day} " in page
    assert all(part in page for part in ["Typical errors", "Would more labels help?", "What to do next"])
    confusion = outcome.validation.confusion()
    assert confusion.sum(axis=1).to_dict() == pd.Series(NAMES[labels[:120]]).value_counts().to_dict()
    assert np.trace(confusion) / 120 == outcome.validation.accuracy()[0]
    assert all("Words for" in sentence for sentence in outcome.errors["sentence"])
    terms = page.split("Terms and columns")[1]
    for table in (outcome.shares, outcome.to_label, outcome.mislabels, outcome.validation.scores()):
        assert [name for name in table if name not in terms] == []
    curve = outcome.validation.curve()
    assert curve.index.tolist() == [15, 30, 60, 120]
    assert curve[15] < curve[120]
    assert outcome.validation.scores()["AUC"].iloc[0] == pytest.approx(
        roc_auc_score(outcome.validation.truth, outcome.validation.predicted["LDA-Reg"].levelled), abs=1e-5
    )
