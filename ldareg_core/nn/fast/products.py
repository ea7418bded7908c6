"""Matrix products for the hot paths. On AMD processors, oneDNN's take half the time of MKL's."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
_MIN_WORK = 2**21  # multiplications; below this, oneDNN's set-up outweighs its speed


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None, *, like: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, outside autograd. The result lies in memory as `like` does, or else `left`."""
    layout = left if like is None else like
    if bias is None and not layout.is_contiguous() and layout.T.is_contiguous():
        return _product(right.T, left.T, None).T
    return _product(left, right, bias)


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T`, for the training loop alone: it has first derivatives and no more."""
    if inputs.requires_grad or not _suits_onednn(inputs, weight.T):
        return inputs @ weight.mT
    return _OfFixedInputs.apply(inputs, weight)


def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    if _suits_onednn(left, right):
        return F.linear(left.detach().to_mkldnn(), right.detach().T, bias).to_dense()
    return F.linear(left, right.T, bias)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    is_plain = left.is_cpu and left.ndim == right.ndim == 2 and left.dtype == right.dtype == torch.float32
    return _HAS_ONEDNN and is_plain and left.numel() * right.shape[1] >= _MIN_WORK


class _OfFixedInputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(inputs)
        return _product(inputs, weight.T, None)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _product(gradient.T, context.saved_tensors[0], None)
