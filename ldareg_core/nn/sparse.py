"""The first layer, on the sparse update of §5.3.3."""

import torch
from torch import Tensor, nn

from ldareg_core.nn.inputs import Bags


class SparseLinear(nn.Module):
    """A linear layer over sparse rows. `weight` is Wᵀ, J×I, so that a feature's weights lie together.

    Its gradient is an ordinary dense one, so rows outside the batch still get their penalty and their
    Adam moments' decay. `dense=True` builds the full input matrix instead, for the timing study.
    """

    def __init__(self, in_features: int, out_features: int, *, dense: bool = False) -> None:
        super().__init__()
        self.in_features, self.out_features, self.dense = in_features, out_features, dense
        self.weight = nn.Parameter(torch.zeros(in_features, out_features))
        self.bias = nn.Parameter(torch.zeros(out_features))

    def forward(self, bags: Bags) -> Tensor:
        return self._product(bags) + self.bias  # (bags, I)

    def _product(self, bags: Bags) -> Tensor:
        if bags.product is not None:
            return bags.product
        return bags.to_dense(self.in_features) @ self.weight if self.dense else bags.times(self.weight)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"
