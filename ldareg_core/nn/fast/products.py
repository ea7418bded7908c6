"""EM's two matrix products. Posed as 1×1 convolutions, they take half the time on an AMD processor."""

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

_DILATION = 2  # changes no result of a 1×1 kernel, but keeps torch on its fast route with a single thread


def mix(theta: Tensor, phi: Tensor, like: Tensor) -> Tensor:
    """`theta @ phi`, laid out in memory as `like` is."""
    if _suit_convolution(phi, like):
        return torch.conv2d(_as_image(phi), theta[:, :, None, None], dilation=_DILATION)[0, :, 0]
    return torch.mm(theta, phi, out=torch.empty_like(like, dtype=phi.dtype))


def sum_over_words(ratios: Tensor, phi: Tensor) -> Tensor:
    """`ratios @ phi.T`."""
    if _suit_convolution(ratios, phi):
        shape = (len(ratios), len(phi), 1, 1)
        return conv2d_weight(_as_image(phi), shape, _as_image(ratios), dilation=_DILATION).flatten(1)
    return ratios @ phi.T


def _suit_convolution(*matrices: Tensor) -> bool:
    lie_word_by_word = all(m.is_cpu and m.dtype == torch.float32 and m.T.is_contiguous() for m in matrices)
    return lie_word_by_word and torch.backends.mkl.is_available()


def _as_image(matrix: Tensor) -> Tensor:
    """One row of pixels, with a pixel per word and a channel per row of the matrix."""
    return matrix.T[None, None].permute(0, 3, 1, 2)
