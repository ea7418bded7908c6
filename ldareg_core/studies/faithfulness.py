"""Whether an explanation's words matter: delete them, and as many words of like frequency, and compare."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.explain.contributions import OTHER_WORDS
from ldareg_core.topics.model import Topics

N_TOPICS, WORDS_PER_TOPIC = 3, 3
Tokens = Sequence[list[str]]


def topic_words(classifier: LDARegClassifier, texts: Tokens) -> tuple[list[set[str]], list[list[int]]]:
    """Per text, the words behind the three topics that most support the prediction, and those topics."""
    table = classifier.explain(texts, n_topics=20, n_words=2 * WORDS_PER_TOPIC)
    likeliest = classifier.classes_[classifier.predict_proba(texts).argmax(axis=1)]
    agrees = table["label"].to_numpy() == likeliest[table["document"]]
    table = table.assign(support=table["contribution"].where(agrees, -table["contribution"]))
    table = table[table["term"] == "topic"]
    totals = table.groupby(["document", "topic"])["support"].sum().sort_values(ascending=False)
    top = totals.groupby("document").head(N_TOPICS).reset_index()[["document", "topic"]]
    rows = table.merge(top).query(
        "support > 0 and word != @OTHER_WORDS", local_dict={"OTHER_WORDS": OTHER_WORDS}
    )
    rows = rows.sort_values("support", ascending=False).groupby(["document", "topic"]).head(WORDS_PER_TOPIC)
    words, topics = rows.groupby("document")["word"].agg(set), top.groupby("document")["topic"].agg(list)
    return [words.get(n, set()) for n in range(len(texts))], [topics.get(n, []) for n in range(len(texts))]


def likeliest_words(
    topics: Topics, texts: Tokens, chosen: Sequence[Sequence[int]], sizes: Sequence[int]
) -> list[set[str]]:
    """Each text's words with the highest p(topic | word) under any of its chosen topics."""
    shares = np.vstack([chain.phi / chain.phi.sum(axis=0) for chain in topics.chains])
    picked = []
    for tokens, ids, size in zip(texts, chosen, sizes, strict=True):
        words = [word for word in dict.fromkeys(tokens) if word in topics.word_index]
        scores = shares[np.ix_(list(ids), [topics.word_index[word] for word in words])].max(axis=0, initial=0)
        picked.append({words[n] for n in np.argsort(-scores, kind="stable")[:size]})
    return picked


def paper_topics(classifier: LDARegClassifier, texts: Tokens) -> list[list[int]]:
    """§7.6.2: the top topic of each of the three neurons with the largest gradient, however faint Θ is."""
    neurons = classifier.neurons()
    top = np.argsort(-neurons.significance(texts, method="gradient"), axis=1)[:, :N_TOPICS]
    return neurons.profiles.idxmax(axis=1).to_numpy()[top].tolist()


def captum_words(classifier: LDARegClassifier, texts: Tokens, sizes: Sequence[int]) -> list[set[str]]:
    """The words that most support the prediction by Captum's integrated gradients. For an MLP."""
    attributions = captum_attributions(classifier, texts, classifier.predict_proba(texts).argmax(axis=1))
    words = (scores[scores.index.isin(text)] for scores, text in zip(attributions, texts, strict=True))
    return [set(scores.nlargest(size).index) for scores, size in zip(words, sizes, strict=True)]


def captum_attributions(
    classifier: LDARegClassifier, texts: Tokens, classes: Sequence[int] | np.ndarray
) -> list[pd.Series]:
    from captum.attr import IntegratedGradients

    network, matrix = classifier.network_, classifier.encode(texts).matrix
    directions = torch.tensor(classifier.trained_.labels.directions()).to(network.first.bias)

    def logit(values: torch.Tensor, columns: list[int], target: int) -> torch.Tensor:
        return (
            network.head(network.encode(values @ network.first.weight[columns] + network.first.bias))
            @ directions[target]
        )

    attributions = []
    for row, target in enumerate(classes):
        cells = slice(*matrix.indptr[row : row + 2])
        columns, values = (
            matrix.indices[cells].tolist(),
            torch.tensor(matrix.data[None, cells]).to(directions),
        )
        scores = IntegratedGradients(logit).attribute(values, additional_forward_args=(columns, int(target)))
        attributions.append(pd.Series(scores.detach()[0].cpu(), classifier.trained_.features.names[columns]))
    return attributions


def deletion_effect(
    classifier: LDARegClassifier, texts: Tokens, words: Sequence[set[str]], topics: Topics
) -> dict[str, float]:
    """The mean absolute change in the predicted label's probability.

    The control deletes, for each chosen word, the text's other word that is nearest in corpus frequency.
    """
    frequency = Counter(dict(zip(topics.vocabulary, np.asarray(topics.word_counts).tolist(), strict=True)))
    controls = []
    for tokens, chosen in zip(texts, words, strict=True):
        free = {word: np.log1p(frequency[word]) for word in tokens if word not in chosen}
        for word in sorted(chosen)[: len(free)]:
            distances = np.abs(np.array(list(free.values())) - np.log1p(frequency[word]))
            del free[list(free)[distances.argmin()]]
        controls.append(set(tokens) - chosen - set(free))
    before = classifier.predict_proba(texts)
    rows, predicted = np.arange(len(texts)), before.argmax(axis=1)

    def change(deleted: Sequence[set[str]]) -> float:
        rest = [
            [word for word in tokens if word not in gone] for tokens, gone in zip(texts, deleted, strict=True)
        ]
        return float(np.abs(classifier.predict_proba(rest) - before)[rows, predicted].mean())

    effect, control = change(words), change(controls)
    return {
        "words": float(np.mean(list(map(len, words)))),
        "change": effect,
        "control": control,
        "times_control": effect / control,
    }
