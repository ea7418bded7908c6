"""Numeric targets: the regressor, how a column is read, and the commands."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from ldareg_core import LDARegRegressor, load, read_labelled
from ldareg_core.cli import main
from ldareg_core.io.export import as_csv
from ldareg_core.views.explorers import NeuronExplorer, PredictionExplorer, TopicExplorer
from ldareg_core.workflow.fitting import fit_table


def rated(planted, n, seed):
    """Far from zero, and with noise that is skewed."""
    texts, topic = planted.sample(n, seed)
    return texts, 2000 + 10 * topic + np.random.default_rng(seed).exponential(4, n)


@pytest.fixture(scope="module")
def model(planted, topics):
    return LDARegRegressor(topics, random_state=0).fit(*rated(planted, 300, 1))


def test_it_predicts_numbers_and_its_intervals_hold_them(planted, topics, model):
    texts, values = rated(planted, 3000, 2)
    assert model.score(texts, values) > 0.7
    assert model.score(texts, values) > LDARegRegressor(terms=()).fit(*rated(planted, 300, 1)).score(
        texts, values
    )
    for level in (0.5, 0.9):
        low, high = model.predict_interval(texts, level).T
        assert np.mean((low <= values) & (values <= high)) == pytest.approx(level, abs=0.05)


@pytest.mark.parametrize("settings", [{"network": "lstm"}, {"prior": "paper", "learning_rate": 0.05}])
def test_trained_networks_predict_numbers_too(planted, topics, settings):
    model = LDARegRegressor(topics, hidden_size=8, max_epochs=30, random_state=0, **settings)
    texts, values = rated(planted, 500, 2)
    low, high = model.fit(*rated(planted, 400, 1)).predict_interval(texts).T
    assert model.score(texts, values) > 0.4
    assert np.mean((low <= values) & (values <= high)) == pytest.approx(0.9, abs=0.08)


def test_too_few_labels_promise_no_interval(planted, topics):
    texts, values = rated(planted, 15, 1)
    model = LDARegRegressor(topics, random_state=0).fit(texts, values)
    assert np.isinf(model.predict_interval(texts)).all()
    assert np.isfinite(model.predict_interval(texts, 0.5)).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(texts, 90)
    assert_allclose(model.fit(texts, [7] * 15).predict(texts), 7, atol=1e-9)


def test_explanations_are_in_the_numbers_units_and_it_saves_whole(planted, model, tmp_path):
    texts, values = rated(planted, 20, 3)
    with pytest.warns(UserWarning, match="no known word"):
        lifts = model.predict(texts) - model.predict([""])
    assert_allclose(model.explain(texts).groupby("document")["contribution"].sum(), lifts, atol=1e-3)
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_interval(texts), model.predict_interval(texts))

    explorer, worst = PredictionExplorer(model, texts, values), np.abs(model.predict(texts) - values).argmax()
    assert explorer.text.value == texts[worst]
    assert f"About {model.predict(texts)[worst]:,.0f}" in explorer.page.value
    assert "Neuron 0" in NeuronExplorer(model, texts).page.value
    assert TopicExplorer(model, texts).page.value


@parametrize_with_checks(
    [LDARegRegressor(terms=(), weighting="counts")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "Only the weights' ratios count."
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def read(tmp_path, cells, texts=None, **options):
    texts = texts or [f"text {row}" for row in range(len(cells))]
    pd.DataFrame({"text": texts, "label": cells}).to_csv(tmp_path / "t.csv", index=False)
    return read_labelled(tmp_path / "t.csv", **options)["label"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["１．５", " 2", "-3.25", ""], [1.5, 2, -3.25, np.nan]),
        (["1,5", "2", "−3,25", "NA"], [1.5, 2, -3.25, np.nan]),
        (
            ["5,2", "4,1", "7", "2,4", "5", "4", "2", "1", "7,5", "1,7", "2,1"],
            [5.2, 4.1, 7, 2.4, 5, 4, 2, 1, 7.5, 1.7, 2.1],
        ),
        (["1.5", "-", "2", "?", "2.5"], [1.5, np.nan, 2, np.nan, 2.5]),
        (["1", "1,5", "2", "5", "2,5"], [1, 1.5, 2, 5, 2.5]),
        (["$1,200.50", "$3.10", "$12,000"], [1200.5, 3.1, 12000]),
        (["1.200,50 €", "3,10 €", "1 000 €"], [1200.5, 3.1, 1000]),
        (["1.200", "3.105", "0.5e1", "12.5%"], [1.2, 3.105, 5, 12.5]),
        ([str(age) for age in range(18, 45)] * 2, [*range(18, 45)] * 2),
        ([str(n * n) for n in range(12)], np.arange(12) ** 2),
    ],
)
def test_measurements_are_read_as_users_write_them(tmp_path, cells, expected):
    assert_allclose(read(tmp_path, cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3", "4", "5"] * 3,
        ["1.0", "2.0", "3.0"],
        ["0.5", "1.5"] * 3,
        ["1.1", "1.2", "1.10", "2.1"],
        ["2 5 8", "1 2", "3", "4 1"],
        [f"{code:03}" for code in range(30)] * 2,
        ["1.5", "2.5", "3.5", "other", "other"],
    ],
)
def test_codes_and_a_few_integers_stay_classes(tmp_path, cells):
    assert read(tmp_path, cells).tolist() == cells


def test_numbers_with_commas_between_stay_several_labels(tmp_path):
    with pytest.warns(UserWarning, match="several labels"):
        assert read(tmp_path, ["1", "2", "3", "1,2", "2,3"]).tolist()[3:] == [("1", "2"), ("2", "3")]
    for last in ("8,27", "2,3,10"):  # 27 never occurs alone
        with pytest.warns(UserWarning, match="several labels"):
            assert read(tmp_path, [*map(str, range(25))] * 2 + ["8,20", last])[50] == ("20", "8")


@pytest.mark.parametrize("spell", [str, lambda n: f"{n // 3 + 1}.{n % 3 + 1}"])
def test_the_texts_tell_many_numbered_classes_from_measurements(tmp_path, spell):
    rng, numbers = np.random.default_rng(0), [*range(30)] * 6
    cells = list(map(spell, numbers))

    def texts(centres):
        return [" ".join(f"w{j}" for j in np.round(rng.normal(centre, 6, 8))) for centre in centres]

    assert read(tmp_path, cells, texts(numbers)).dtype == float
    with pytest.warns(UserWarning, match="names of classes.*--numeric"):
        assert read(tmp_path, cells, texts(100 * np.array(numbers))).tolist() == cells


def test_one_common_value_among_measurements_does_not_make_them_classes(tmp_path):
    values = np.r_[np.zeros(200), np.random.default_rng(0).uniform(1, 9, 200).round(1)]
    texts = [f"{'nothing here' if not value else 'some'} t{row}" for row, value in enumerate(values)]
    assert read(tmp_path, values, texts).tolist() == values.tolist()


def test_an_outlier_is_named_unless_it_has_no_weight(planted, topics):
    texts, values = rated(planted, 60, 1)
    expected = LDARegRegressor(topics, random_state=0).fit(texts[1:], values[1:]).predict(texts)
    values[0], model = 1e9, LDARegRegressor(topics, random_state=0)
    assert_allclose(model.fit(texts, values, [0] + [1] * 59).predict(texts), expected)
    with pytest.warns(UserWarning, match=r"1e\+09 is so far"):
        model.fit(texts, values)


def test_large_numbers_keep_their_digits_in_an_export():
    assert as_csv(pd.DataFrame({"a": [20240117.5, 1e3, 0.12345678]})).split() == [
        "a",
        "20240117.5",
        "1000",
        "0.123457",
    ]


def test_either_reading_can_be_chosen_and_a_stray_word_is_named(tmp_path):
    assert read(tmp_path, ["1", "2", "007"], numeric=True).tolist() == [1, 2, 7]
    assert read(tmp_path, ["1.5", "2.5", "3.5"], numeric=False).tolist() == ["1.5", "2.5", "3.5"]
    cells = [*map(str, np.arange(30) / 4), "3.o"]
    with pytest.raises(ValueError, match=r"'3\.o' is not a number"):
        read(tmp_path, cells)
    for stray, times in [("3,5", 1), ("unsure", 20)]:
        with pytest.raises(ValueError, match=f"'{stray}' is not a number"):
            read(tmp_path, [f"1.{n:03}" for n in range(1, 31)] + [stray] * times)
    assert np.isnan(read(tmp_path, cells, missing_label="3.o").iloc[-1])
    assert np.isnan(read(tmp_path, [*cells[:-1], "-99.0"], missing_label="-99").iloc[-1])


def test_a_table_of_ones_own_has_measurements_only_where_there_are_fractions(planted, topics):
    texts, topic = planted.sample(30, seed=1)
    for labels, is_numeric in [(topic * 1.0, False), (topic / 4, True)]:
        table = pd.DataFrame({"text": texts, "label": np.r_[labels[:-1], np.nan]})
        assert fit_table(table, topics, n_folds=0).is_numeric == is_numeric
    assert fit_table(table.assign(label=topic), topics, numeric=True, n_folds=0).is_numeric


def test_the_commands_fit_report_and_predict_numbers(planted, topics, tmp_path, capfd):
    texts, values = rated(planted, 300, 1)
    values[0], paths = 2130, {name: str(tmp_path / name) for name in ("t.csv", "topics", "m")}
    table = pd.DataFrame({"text": [*texts, "unknown"], "label": np.r_[values[:200], [np.nan] * 101]})
    table.to_csv(paths["t.csv"], index=False)
    topics.save(paths["topics"])
    fit = ["fit", paths["t.csv"], "--topics", paths["topics"], "--output", paths["m"]]
    main(fit)
    said = capfd.readouterr().out
    assert "read as measurements, from 2000" in said
    assert "correlation points" in said
    assert pd.read_csv(tmp_path / "m-report/mislabels.csv")["row"][0] == 2
    assert "About 2,0" in (tmp_path / "m-report/report.html").read_text()

    main(["predict", paths["m"], paths["t.csv"]])
    predicted = pd.read_csv(io.StringIO(capfd.readouterr().out))
    assert predicted.columns.tolist() == ["label", "low", "high", "note"]
    assert_allclose(predicted[["low", "high"]][:-1], load(paths["m"]).predict_interval(texts), rtol=1e-5)
    assert predicted.iloc[-1].fillna("").tolist() == ["", "", "", "no known word"]
    with pytest.raises(SystemExit, match="are for classes"):
        main([*fit, "--balanced"])
