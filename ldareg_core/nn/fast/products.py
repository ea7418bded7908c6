"""Ways around MKL, which torch uses on x86. On an AMD processor, oneDNN's products take half the time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

_DILATION = 2  # changes no result of a 1×1 kernel, but keeps torch on its fast route with a single thread
_HAS_BOTH_LIBRARIES = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if _can_avoid_mkl(inputs, weight):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)


def mix(theta: Tensor, phi: Tensor, like: Tensor) -> Tensor:
    """`theta @ phi`, laid out in memory as `like` is."""
    return linear(phi.T, theta).T if like.T.is_contiguous() else theta @ phi


def sum_over_words(ratios: Tensor, phi: Tensor) -> Tensor:
    """`ratios @ phi.T`. Posed as a convolution's gradient, it reads both word by word without a copy."""
    if _can_avoid_mkl(ratios, phi) and ratios.T.is_contiguous() and phi.T.is_contiguous():
        shape = (len(ratios), len(phi), 1, 1)
        return conv2d_weight(_as_image(phi), shape, _as_image(ratios), dilation=_DILATION).flatten(1)
    return ratios @ phi.T


def log(matrix: Tensor) -> Tensor:
    """`matrix.log()`. NumPy has one thread, which does as much as three of MKL's."""
    if _can_avoid_mkl(matrix) and torch.get_num_threads() < 3:
        return torch.from_numpy(np.log(matrix.numpy()))
    return matrix.log()


def _can_avoid_mkl(*matrices: Tensor) -> bool:
    """These ways are for single precision, and record no gradient."""
    are_plain = all(m.is_cpu and m.dtype == torch.float32 for m in matrices)
    return _HAS_BOTH_LIBRARIES and are_plain and not torch.is_grad_enabled()


def _as_image(matrix: Tensor) -> Tensor:
    """One row of pixels, with a pixel per word and a channel per row of the matrix."""
    return matrix.T[None, None].permute(0, 3, 1, 2)
