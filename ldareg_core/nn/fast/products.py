"""Matrix products for the hot paths. On AMD processors, oneDNN's take half the time of MKL's."""

from typing import Any

import torch
from torch import Tensor

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
_MIN_WORK = 2**21  # multiplications; below this, oneDNN's set-up outweighs its speed


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, outside autograd."""
    if _suits_onednn(left, right):
        return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.T, bias, "none", [], "")
    return torch.nn.functional.linear(left, right.T, bias)


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T`, for the training loop alone: it has first derivatives and no more."""
    if inputs.requires_grad or not _suits_onednn(inputs, weight.T):
        return inputs @ weight.mT
    return _OfFixedInputs.apply(inputs, weight)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    is_plain = left.is_cpu and left.ndim == right.ndim == 2 and left.dtype == right.dtype == torch.float32
    return _HAS_ONEDNN and is_plain and left.numel() * right.shape[1] >= _MIN_WORK


class _OfFixedInputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(inputs)
        return matmul(inputs, weight.T)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, matmul(gradient.T, context.saved_tensors[0])
