"""Topics from the raw text of 25,000 IMDb reviews, against tomotopy and gensim, at K = 200.

python benchmarks/topics.py [--documents N]
"""

import argparse
import os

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
    quiet = {"progress": False, "random_state": 0}
    fit_topics(reviews[:50], **quiet)  # loads the compiled code
    ways = {
        "ours, K = 200": lambda: fit_topics(reviews, N_TOPICS, vectors=False, **quiet),
        "ours, default: 3 chains and vectors": lambda: fit_topics(reviews, **quiet),
        "tomotopy, K = 200": lambda: fit_topics(
            reviews, N_TOPICS, backend="tomotopy", vectors=False, **quiet
        ),
        "gensim LdaMulticore, 20 passes": lambda: with_gensim(reviews),
    }
    rows = []
    for name, fit in ways.items():
        topics, seconds = timed(fit)
        rows.append({"fit": name, "seconds": seconds, "NPMI": topics.largest_chain.coherence(reviews).mean()})
    report([row | {"× gensim": rows[-1]["seconds"] / row["seconds"]} for row in rows])
