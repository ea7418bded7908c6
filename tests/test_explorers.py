import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ldareg_core import EventSequence, LDARegClassifier, Topics, fit_topics, load
from ldareg_core.views.explorers import (
    NeuronExplorer,
    PredictionExplorer,
    ResultExplorer,
    Sliders,
    TopicExplorer,
)
from ldareg_core.views.tables import summary

REFERENCE = Path(__file__).parents[1] / "outputs/reference"
NASTY = "<script>alert(1)</script> $x$"


@pytest.fixture
def model(planted, topics):
    return LDARegClassifier(topics, hidden_size=24, max_epochs=10, random_state=0).fit(
        *planted.sample(80, seed=2)
    )


def shown(explorer):
    return " ".join(re.sub(r"<[^>]+>", " ", explorer.page.value).split())


def assert_inert(explorer):
    assert "&lt;" in explorer.page.value
    assert not re.search(r"<script|\$x\$|https?://", re.sub('title="[^"]*"', "", explorer.page.value))
    assert explorer.static().data == explorer._repr_mimebundle_()["text/html"]


def test_relevance_runs_from_probability_to_lift(topics):
    explorer = TopicExplorer(topics.chains[0])
    phi, sizes = topics.chains[0].phi, topics.chains[0].topic_totals
    assert explorer.ranked_words(1, 1.0)[0] == phi[1].argmax()
    assert explorer.ranked_words(1, 0.0)[0] == (phi[1] / (sizes @ phi)).argmax()


def test_search_jumps_to_a_words_topic_and_shows_its_texts(topics, corpus):
    explorer = TopicExplorer(topics, corpus)
    explorer.search.value = "W305"
    assert re.search(r"Typical texts w3\d\d w3\d\d", shown(explorer))
    explorer.search.value = NASTY
    assert "is not in the vocabulary" in shown(explorer)
    assert_inert(explorer)


def test_a_new_name_goes_into_the_model_and_the_other_explorers(model, tmp_path):
    explorer, neurons = TopicExplorer(model), NeuronExplorer(model)
    explorer.topic.value = 7
    explorer.name.value = NASTY
    assert (explorer.topic.value, explorer.topic.label.strip()) == (7, f"7: {NASTY}")
    assert "&lt;script" in neurons.page.value
    explorer.topic.value = 2
    assert explorer.name.value == ""
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").topics.names == explorer.topics.names == ("",) * 7 + (NASTY, "", "")
    assert_inert(neurons)


def test_the_neuron_explorer_shows_the_most_exciting_text(planted, model):
    texts = planted.sample(50, seed=3)[0]
    explorer = NeuronExplorer(model, texts)
    explorer.neuron.value, explorer.n_clusters.value = 3, 2
    assert texts[(model.encode(texts).matrix[:, :400] @ model.coef_[3]).argmax()] in shown(explorer)


def test_the_neuron_explorer_ranks_no_noise(planted, topics):
    model = LDARegClassifier(topics, prior="paper", max_epochs=2).fit(*planted.sample(80, seed=2))
    assert "nearly uniform" in shown(NeuronExplorer(model))
    assert "Heat map" not in NeuronExplorer(model).page.value


def test_the_worst_error_comes_first_and_typing_takes_over(planted, model):
    texts, labels = planted.sample(30, seed=3, purity=1)
    labels[17] = (labels[17] + 1) % 4
    explorer = PredictionExplorer(model, texts, labels)
    assert explorer.text.value == texts[17]
    assert f"Labelled: {labels[17]}" in shown(explorer)
    explorer.text.value = f"W301, w302 {NASTY}"
    assert re.match(r"3 \(over 99%\), mostly because of w30[12] , w30[12] \. Words for", shown(explorer))
    assert re.search(r"background:#2a7ab9(?!00)\w\w;[^>]*>W301</span>,", explorer.page.value)
    assert_inert(explorer)
    explorer.text.value = " "
    assert shown(explorer) == "There is no text."
    explorer.text.value = "unheard of!"
    assert shown(explorer) == "The model knows no word of this text, so it makes no prediction."


@pytest.mark.parametrize(
    "form", [list, pd.Series, lambda y: np.array(y, float), lambda y: pd.array(y, "Int64")]
)
def test_only_errors_are_listed_and_blank_labels_are_skipped(planted, model, form):
    texts, labels = planted.sample(40, seed=3, purity=1)
    labels = [*(labels[:10] + 1) % 4, *labels[10:35], *[None] * 5]
    explorer = PredictionExplorer(model, texts, form(labels))
    assert sorted(row for _, row in explorer.choice.options) == list(range(10))
    assert "wrong on 10 of 35 labelled texts" in shown(explorer)
    assert PredictionExplorer(model, texts[10:], form(labels[10:])).choice.description == "Pick"


@pytest.mark.parametrize(
    "form", [lambda rows: [set(np.flatnonzero(row)) for row in rows], np.array, pd.DataFrame]
)
def test_one_wrong_label_of_several_is_an_error(planted, topics, form):
    texts, labels = planted.sample(200, seed=3, purity=1)
    rows = np.c_[labels < 2, labels % 2].astype(int)
    model = LDARegClassifier(topics).fit(texts, form(rows))
    rows[5, 1] ^= 1
    errors = [row for _, row in PredictionExplorer(model, texts, form(rows)).choice.options]
    assert errors[0] == 5 and len(errors) < 10


def test_a_long_text_is_coloured_and_can_be_read_to_its_end(model):
    text = "unknown " * 3000 + "W305 last"
    assert re.search(r"background:[^>]*>W305</span> last", PredictionExplorer(model, [text]).page.value)
    assert "W305 last" in shown(NeuronExplorer(model, [text]))


def test_chinese_is_coloured_by_character_and_names_stay_text():
    texts = ["足球比赛很好，足球", "股票市场下跌，股票"] * 20
    model = LDARegClassifier(fit_topics(texts, 2, progress=False, random_state=0)).fit(texts, [0, 1] * 20)
    assert re.search(r"background:#2a7ab9[^>]*>.</span>", PredictionExplorer(model, texts).page.value)
    assert (
        "Topic 0: 体育" in shown(NeuronExplorer(model.rename_topics({0: "体育"}))).split("column for each")[1]
    )


def test_a_search_heeds_every_word():
    phi = np.array([[8, 0, 2, 0], [4, 4, 0, 2], [0, 8, 1, 1]]) + 0.01
    explorer = TopicExplorer(Topics(phi, ["horror", "film", "book", "star"]))
    for words, topic in {"film": 2, "horror": 0, "Horror film zzz": 1}.items():
        explorer.search.value = words
        assert explorer.topic.value == topic
    assert "“zzz” is not in the vocabulary. Topics of “horror film”" in shown(explorer)


def test_a_name_given_in_a_cell_reaches_the_open_explorers(planted, model):
    texts = planted.sample(5, seed=3)[0]
    explorers = [each(model, texts) for each in (TopicExplorer, NeuronExplorer, PredictionExplorer)]
    explorers[0].topic.value = 6
    pickle.dumps(model.rename_topics({topic: f"Mine{topic}" for topic in range(10)}))
    assert all("Mine" in shown(explorer) for explorer in explorers)
    assert (explorers[0].topic.value, explorers[0].name.value) == (6, "Mine6")
    assert model.topics.names == tuple(f"Mine{topic}" for topic in range(10))


@pytest.mark.parametrize(
    "path", sorted(REFERENCE.glob("*/*.csv")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_every_reference_table_opens_on_its_main_measure(path):
    explorer, name = ResultExplorer(path), f"{path.parent.name[:2]}/{path.stem}"
    main = {"12/results": "accuracy", "13/results": "rate", "06/results": "seconds", "01/results": "auc"}
    assert explorer.y.value == main.get(name, "auc" if path.stem == "auc" else explorer.y.value)
    assert explorer.y.value not in ("learning_rate", "strength", "alpha", "n_topics", "n_labels")
    assert ("<table>" if path.stem in ("top_words", "neuron_topics") else "<circle") in explorer.page.value
    assert "nan" not in explorer.page.value.replace("finan", "")


def test_a_summary_is_read_back_with_its_spread_and_amounts_are_in_order(tmp_path):
    rows = [
        (m, n, 0.5 + s / 10) for m in ("a", None) for n in ("250", "1000", "all", "300") for s in range(3)
    ]
    results = pd.DataFrame(rows, columns=["method", "labels", "auc"])
    results.loc[0, "method"] = "b"
    explorer = ResultExplorer(results)
    assert "250 300 1000 all labels" in shown(explorer)
    assert "of 12 rows. Another 12 have no value" in shown(explorer)
    summary(results[1:12].assign(task="t"), ["task", "labels"]).to_csv(tmp_path / "auc.csv")
    back = ResultExplorer(tmp_path / "auc.csv").results
    assert back.iloc[1].tolist() == ["a", "t", "1000", 0.6, 0.1]


def test_the_prediction_explorer_takes_events_and_several_labels(planted, topics):
    texts, labels = planted.sample(40, seed=2)
    events, sets = (
        [EventSequence([text.split()[:4], text.split()[4:]]) for text in texts],
        [{"a", f"b{n}"} for n in labels],
    )
    model = LDARegClassifier(topics, network="lstm", hidden_size=8, max_epochs=2).fit(events, sets)
    assert "Labelled: a, b" in shown(PredictionExplorer(model, events, sets, show_records=True))


def test_results_are_filtered_and_a_sweeps_folder_opens(tmp_path):
    rows = [
        (method, task, seed, 0.5 + seed / 10)
        for method in ("NA", r"$\bad$")
        for task in "ab"
        for seed in range(3)
    ]
    pd.DataFrame(rows, columns=["method", "task", "seed", "auc"]).to_csv(
        tmp_path / "results.csv", index=False
    )
    explorer = ResultExplorer(tmp_path)
    assert (explorer.y.value, explorer.x.value, explorer.hue.value) == ("auc", "task", "method")
    explorer.filters["method"].value = ["NA"]
    assert explorer.selection()["method"].tolist() == ["NA"] * 6
    explorer.x.value = "method"
    assert "of 6 rows, pooled over task" in shown(explorer)
    explorer.filters["method"].label = ["(all)"]
    assert "of 12 rows" in shown(explorer)


def test_a_setting_that_follows_from_the_axis_is_not_called_pooled():
    table = pd.DataFrame({"labels": [5, 5, 9, 9], "size": list("ssll"), "auc": [0.5, 0.6, 0.7, 0.8]})
    assert "of 4 rows." in shown(ResultExplorer(table))


def test_a_studys_label_count_has_one_filter():
    table = pd.DataFrame({"labels": ["5", "all"], "n_labels": [5, 9], "auc": [0.51234, 0.61234]})
    assert list(ResultExplorer(table).filters) == ["labels"]


def test_an_error_in_a_callback_is_shown_rather_than_swallowed():
    explorer = Sliders(lambda figure, n: figure.subplots().plot(np.ones(n)), n=[-1, 1, 2])
    with pytest.raises(ValueError, match="negative"):
        explorer.controls["n"].value = -1
    assert "ValueError" in shown(explorer)


def test_a_table_of_one_column_is_read_as_texts_and_counts_are_refused(model, corpus):
    assert PredictionExplorer(model, pd.DataFrame({"text": corpus[:3]})).text.value == corpus[0]
    with pytest.raises(TypeError, match="not their counts"):
        NeuronExplorer(model, model.topics.count_matrix(corpus))
