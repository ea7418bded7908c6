"""Topics from the raw text of 25,000 IMDb reviews, against tomotopy and gensim, at K = 200.

python benchmarks/topics.py [--documents N]
"""

import argparse
import os
from functools import partial

import pandas as pd
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaMulticore
from sklearn.feature_extraction.text import CountVectorizer
from timing import report, timed

from ldareg_core import Topics, fit_topics, load_dataset

N_TOPICS = 200


def with_gensim(texts):
    """With the stop list that it needs, and as many words as ours."""
    vectorizer = CountVectorizer(stop_words="english", min_df=3, max_features=30_000)
    corpus = list(Sparse2Corpus(vectorizer.fit_transform(texts), documents_columns=False))
    words = dict(enumerate(vectorizer.get_feature_names_out()))
    model = LdaMulticore(
        corpus, N_TOPICS, words, workers=os.cpu_count(), passes=20, eval_every=0, random_state=0
    )
    return Topics.from_gensim(model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=25_000)
    reviews = (
        load_dataset("movie-reviews")
        .query("part == 'imdb'")["text"]
        .tolist()[: parser.parse_args().documents]
    )
    fit_topics(reviews[:50], progress=False)  # loads the compiled code
    one_chain = partial(fit_topics, reviews, N_TOPICS, vectors=False, progress=False)
    # A few nearly empty topics move the mean NPMI, so the two samplers get three seeds.
    ways = {
        "ours, K = 200": [partial(one_chain, random_state=seed) for seed in range(3)],
        "tomotopy, K = 200": [partial(one_chain, backend="tomotopy", random_state=seed) for seed in range(3)],
        "ours, default: 3 chains and vectors": [partial(fit_topics, reviews, progress=False, random_state=0)],
        "gensim LdaMulticore, 20 passes": [partial(with_gensim, reviews)],
    }
    rows = []
    for name, fits in ways.items():
        runs = pd.DataFrame(
            {"seconds": seconds, "NPMI": topics.largest_chain.coherence(reviews).mean()}
            for topics, seconds in map(timed, fits)
        )
        rows.append({"fit": name, **runs.mean(), "its sd": runs["NPMI"].std()})
    report([row | {"× gensim": rows[-1]["seconds"] / row["seconds"]} for row in rows])
