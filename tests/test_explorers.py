import re

import numpy as np
import pandas as pd
import pytest

from ldareg_core import EventSequence, LDARegClassifier, load
from ldareg_core.views.explorers import (
    NeuronExplorer,
    PredictionExplorer,
    ResultExplorer,
    Sliders,
    TopicExplorer,
)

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
    assert not re.search(r"<script|\$x\$|https?://", re.sub("<title>.*?</title>", "", explorer.page.value))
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
    assert (explorer.topic.value, explorer.topic.label) == (7, f"7: {NASTY}")
    explorer.topic.value = 2
    assert explorer.name.value == ""
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").topics.names == explorer.topics.names == ("",) * 7 + (NASTY, "", "")
    neurons.neuron.value = 3
    assert_inert(neurons)


def test_the_neuron_explorer_shows_the_most_exciting_text(planted, model):
    texts = planted.sample(50, seed=3)[0]
    explorer = NeuronExplorer(model, texts)
    explorer.neuron.value, explorer.n_clusters.value = 3, 2
    assert texts[model.decision_function(texts)[:, 3].argmax()] in shown(explorer)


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
    assert f"Probabilities 3 {model.predict_proba([explorer.text.value]).max():.0%}" in shown(explorer)
    assert re.search(r"background:#2a7ab9(?!00)\w\w;[^>]*>W301</span>,", explorer.page.value)
    assert_inert(explorer)
    explorer.text.value = ""
    assert "+0.00" in shown(explorer)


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


def test_an_error_in_a_callback_is_shown_rather_than_swallowed():
    explorer = Sliders(lambda figure, n: figure.subplots().plot(np.ones(n)), n=[-1, 1, 2])
    with pytest.raises(ValueError, match="negative"):
        explorer.controls["n"].value = -1
    assert "ValueError" in shown(explorer)


def test_a_table_of_one_column_is_read_as_texts_and_counts_are_refused(model, corpus):
    assert PredictionExplorer(model, pd.DataFrame({"text": corpus[:3]})).text.value == corpus[0]
    with pytest.raises(TypeError, match="not their counts"):
        NeuronExplorer(model, model.topics.count_matrix(corpus))
