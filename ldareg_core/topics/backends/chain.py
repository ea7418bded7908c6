"""What a back end returns."""

from typing import NamedTuple

from numpy.typing import NDArray


class Chain(NamedTuple):
    words: NDArray  # K×J, in proportion to Φ
    alpha: NDArray
    is_counts: bool = True  # `words` are the pseudo-counts of a Dirichlet posterior
