"""The LSTM's recurrence for a CPU, where torch's own takes three times as long. The gradient is by hand."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Recurrence(torch.autograd.Function):
    """From the inputs' share of the gates, (batch, steps, 4H), to the hidden states, (steps, batch, H)."""

    @staticmethod
    def forward(context: Any, from_inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch_size, n_steps, _ = from_inputs.shape
        states = from_inputs.new_empty(n_steps, batch_size, weight.shape[1])
        cell, context.steps = torch.zeros_like(states[0]), []
        for step, (inputs, state) in enumerate(zip(from_inputs.unbind(1), states, strict=True)):
            gates = inputs + bias
            if step:
                gates.addmm_(states[step - 1], weight.T)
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
        of_gates = states.new_empty(n_steps, batch_size, 4 * size)
        of_cell, of_state = torch.zeros_like(states[0]), of_states[-1]
        for step in reversed(range(n_steps)):
            gates, content, previous, squashed = context.steps[step]
            admit, keep, _, show = gates.chunk(4, dim=1)
            of_admit, of_keep, of_content, of_show = of_gates[step].chunk(4, dim=1)
            # The slope of a sigmoid s is s − s², and that of a tanh t is 1 − t².
            torch.addcmul(gates, gates, gates, value=-1, out=of_gates[step])
            of_squashed = of_state * show
            of_cell += of_squashed.addcmul_(of_squashed * squashed, squashed, value=-1)
            of_admit.mul_(of_cell).mul_(content)
            of_keep.mul_(of_cell).mul_(previous)
            torch.mul(of_cell, admit, out=of_content).addcmul_(of_content * content, content, value=-1)
            of_show.mul_(of_state).mul_(squashed)
            if step:
                of_cell *= keep
                of_state = torch.addmm(of_states[step - 1], of_gates[step], weight)
        of_weight = of_gates[1:].flatten(0, 1).T @ states[:-1].flatten(0, 1)
        return of_gates.transpose(0, 1), of_weight, of_gates.sum((0, 1))


def _tanh(values: Tensor) -> Tensor:
    return (values + values).sigmoid_().mul_(2).sub_(1)  # torch's own is several times slower on a CPU
