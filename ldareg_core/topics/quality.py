"""Topic coherence, and a corpus's coverage of a task."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.text.documents import Documents


def npmi(top_columns: NDArray, counts: sparse.csr_array) -> NDArray[np.float64]:
    """Per topic, the mean NPMI of its word pairs over whole documents. A pair that never meets scores −1."""
    if not counts.shape[0] or top_columns.shape[1] < 2:
        raise ValueError("Coherence needs some texts and at least two words per topic.")
    present = (counts > 0).astype(np.float64).tocsc()
    left, right = np.triu_indices(top_columns.shape[1], k=1)
    scores = []
    for columns in top_columns:
        shares = (present[:, columns].T @ present[:, columns]).toarray() / counts.shape[0]
        joint, apart = shares[left, right], shares[left, left] * shares[right, right]
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(joint / apart) / -np.log(joint)
        scores.append(np.select([joint == 0, joint == 1], [-1.0, 1.0], pairs).mean())
    return np.array(scores)


@dataclass(frozen=True, repr=False)
class Coverage:
    n_words: int  # distinct words in the task
    word_share: float  # of those, the share that the corpus has
    token_share: float  # the same, counting every occurrence
    missing: pd.Series  # the other words' counts, most frequent first

    def __repr__(self) -> str:
        summary = (
            f"The corpus covers {self.word_share:.1%} of the task's {self.n_words:,} words "
            f"and {self.token_share:.1%} of its tokens."
        )
        return summary + (
            f" It lacks, most often: {', '.join(self.missing.index[:8])}." if len(self.missing) else ""
        )


def coverage(documents: Documents, is_known: NDArray[np.bool_]) -> Coverage:
    """`is_known` says which of `documents.words` the corpus has."""
    totals = np.bincount(documents.ids, documents.token_counts, minlength=len(documents.words))
    counts = pd.Series(totals, index=pd.Index(documents.words, name="word"), name="count")[totals > 0]
    is_known = is_known[totals > 0]
    return Coverage(
        n_words=len(counts),
        word_share=float(is_known.mean()) if len(counts) else 0.0,
        token_share=float(counts[is_known].sum() / counts.sum()) if len(counts) else 0.0,
        missing=counts[~is_known].sort_values(ascending=False, kind="stable"),
    )
