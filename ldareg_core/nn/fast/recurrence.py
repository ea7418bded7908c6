"""The LSTM's recurrence for a CPU, where torch's own takes three times as long. The gradient is by hand."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from ldareg_core.compiling import compiled
from ldareg_core.nn.fast.prefetch import ROWS_AHEAD, prefetch_row
from ldareg_core.nn.fast.products import linear


class Recurrence(torch.autograd.Function):
    """From the inputs' share of the gates, (batch, steps, 4H), to the hidden states, (steps, batch, H)."""

    @staticmethod
    def forward(context: Any, from_inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch_size, n_steps, _ = from_inputs.shape
        states = from_inputs.new_empty(n_steps, batch_size, weight.shape[1])
        cell, context.steps = torch.zeros_like(states[0]), []
        for step, (inputs, state) in enumerate(zip(from_inputs.unbind(1), states, strict=True)):
            gates = linear(states[step - 1], weight, bias).add_(inputs) if step else inputs + bias
            admit, keep, content, show = gates.chunk(4, dim=1)
            content = _tanh(content)
            gates.sigmoid_()
            previous, cell = cell, (keep * cell).addcmul_(admit, content)
            torch.mul(show, squashed := _tanh(cell), out=state)
            context.steps.append((gates, content, previous, squashed))
        context.save_for_backward(states, weight)
        return states

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = context.saved_tensors
        n_steps, batch_size, size = states.shape
        of_inputs = states.new_empty(batch_size, n_steps, 4 * size)
        of_gates, of_cell = states.new_empty(batch_size, 4 * size), torch.zeros_like(states[0])
        of_weight, of_bias = states.new_zeros(size, 4 * size), states.new_zeros(4 * size)
        of_state = of_states[-1].contiguous()
        for step in reversed(range(n_steps)):
            tensors = *context.steps[step], of_state, of_cell, of_gates, of_bias
            _back_through_cell(*(tensor.numpy() for tensor in tensors))
            of_inputs[:, step] = of_gates
            if step:
                of_weight += linear(states[step - 1].T, of_gates.T)
                of_state = linear(of_gates, weight.T).add_(of_states[step - 1])
        return of_inputs, of_weight.T, of_bias


@compiled(fast_math=True)
def _back_through_cell(
    gates: NDArray,
    content: NDArray,
    previous: NDArray,
    squashed: NDArray,
    of_state: NDArray,
    of_cell: NDArray,
    of_gates: NDArray,
    of_bias: NDArray,
) -> None:
    """Fills in `of_gates`, adds that to `of_bias`, and takes `of_cell` one step back.

    The slope of a sigmoid s is s(1 − s), and that of a tanh t is 1 − t². Each gate has its own loop, since
    one that stored to several parts of `of_gates` would not be compiled to vector instructions.
    """
    size, one = of_cell.shape[1], of_cell.dtype.type(1)
    for n in range(len(gates)):
        for saved in (gates, content, previous, squashed):
            prefetch_row(saved, n + ROWS_AHEAD)
        for i in range(size):
            show, tanh = gates[n, 3 * size + i], squashed[n, i]
            of_gates[n, 3 * size + i] = of_state[n, i] * tanh * show * (one - show)
            of_cell[n, i] += of_state[n, i] * show * (one - tanh * tanh)
        for i in range(size):
            admit = gates[n, i]
            of_gates[n, i] = of_cell[n, i] * content[n, i] * admit * (one - admit)
        for i in range(size):
            admit, tanh = gates[n, i], content[n, i]
            of_gates[n, 2 * size + i] = of_cell[n, i] * admit * (one - tanh * tanh)
        for i in range(size):
            keep = gates[n, size + i]
            of_gates[n, size + i] = of_cell[n, i] * previous[n, i] * keep * (one - keep)
            of_cell[n, i] *= keep
        for i in range(4 * size):
            of_bias[i] += of_gates[n, i]


def _tanh(values: Tensor) -> Tensor:
    return (values + values).sigmoid_().mul_(2).sub_(1)  # torch's own is several times slower on a CPU
