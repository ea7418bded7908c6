"""The MLP and the LSTM of §7.4, each behind a sparse first layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ldareg_core.nn.fast.recurrence import Recurrence
from ldareg_core.nn.inputs import Bags
from ldareg_core.nn.sparse import SparseLinear


@dataclass(frozen=True)
class Architecture:
    kind: str  # "mlp", "lstm", or "linear" with a neuron per output
    n_features: int
    n_outputs: int
    hidden_size: int = 128
    n_layers: int = 1
    n_steps: int = 1
    sum_steps: bool = False  # the LSTM reads out the sum of its steps, not the last as in the paper

    @property
    def n_neurons(self) -> int:
        """I: the first layer's outputs. Each of an LSTM's gate rows counts as a neuron."""
        if self.kind == "linear":
            return self.n_outputs
        return self.hidden_size * (4 if self.kind == "lstm" else 1)

    def build(self, first: SparseLinear) -> "Network":
        """A network with unset weights, made without a draw from torch's global generator."""
        with torch.device("meta"):
            network = (NETWORKS | {"linear": Linear})[self.kind](self)
        network.to_empty(device=first.weight.device)
        network.first = first
        return network


class SparseNetwork(nn.Module):
    """What the training loop trains: from `Bags`, through a sparse first layer, to logits."""

    first: SparseLinear

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.n_outputs = n_outputs

    def precise_logits(self, bags: Bags) -> Tensor:
        """In float64 on the CPU."""
        return self(bags).cpu().double()


class Network(SparseNetwork):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.n_outputs)
        self.architecture = architecture
        self.head = nn.Linear(architecture.hidden_size, architecture.n_outputs)

    def forward(self, bags: Bags) -> Tensor:
        return self.head(self.encode(self.first(bags)))  # (batch, C) logits

    def precise_logits(self, bags: Bags) -> Tensor:
        # The head is computed in float64, lest its rounding depend on the batch's size.
        weight, bias = (parameter.cpu().double() for parameter in self.head.parameters())
        return torch.addmm(bias, self.encode(self.first(bags)).cpu().double(), weight.T)

    def encode(self, pre_activations: Tensor) -> Tensor:
        return self.propagate(self.activate(pre_activations))

    def activate(self, pre_activations: Tensor) -> Tensor:
        """What the first layer's neurons pass on."""
        return pre_activations

    def propagate(self, activations: Tensor) -> Tensor:
        """From the first layer's neurons to the head's inputs."""
        raise NotImplementedError

    def _pass_signal_through(self, generator: torch.Generator) -> None:
        """Set the layers between the first and the head to keep a small signal's size."""
        raise NotImplementedError

    def start_as_published(self, generator: torch.Generator) -> None:
        """PyTorch's default distributions for `nn.Linear` and `nn.LSTM`."""
        for name, parameter in self.named_parameters():
            is_mlp_input = self.architecture.kind == "mlp" and name.startswith("first.")
            bound = (self.first.in_features if is_mlp_input else self.architecture.hidden_size) ** -0.5
            nn.init.uniform_(parameter, -bound, bound, generator=generator)

    @torch.no_grad()
    def start_linear(self, generator: torch.Generator, base_logits: Tensor) -> None:
        """Start at the labels' base rates, as a near-linear function of a first layer of zeros.

        The prior on that layer then acts on the logits as it would in a linear model.
        """
        self.start_as_published(generator)
        for name, parameter in self.named_parameters():
            if name.startswith("first.") or "bias" in name:
                parameter.zero_()
        self._pass_signal_through(generator)
        nn.init.orthogonal_(self.head.weight, generator=generator)
        silence = torch.zeros(self.architecture.n_steps, self.architecture.n_neurons)
        self.head.bias.copy_(base_logits - self.head(self.encode(silence))[0])


class Linear(Network):
    """The first layer alone: its neurons are the outputs."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.head = nn.Identity()  # type: ignore[assignment]

    def precise_logits(self, bags: Bags) -> Tensor:
        return self(bags).cpu().double()

    def propagate(self, activations: Tensor) -> Tensor:
        return activations


class Factored(Network):
    """A linear model written as a product of layers, whose neurons can then be read."""

    def __init__(self, weights: Sequence[NDArray], bias: Tensor) -> None:
        """`weights` are inputs × outputs: the first layer's, perhaps a second's, and the head's."""
        first, *later = map(torch.from_numpy, weights)
        with torch.device("meta"):
            super().__init__(Architecture("mlp", len(first), len(bias), first.shape[1], len(later)))
            layers = [nn.Linear(len(each), each.shape[1], bias=each is later[-1]) for each in later]
        for layer, weight in zip(layers, later, strict=True):
            layer.weight = nn.Parameter(weight.T)
        self.first, self.head = SparseLinear(*first.shape), layers.pop()
        self.first.weight.data, self.head.bias = first, nn.Parameter(bias.detach().cpu().clone())
        self.second = layers[0] if layers else None

    def propagate(self, activations: Tensor) -> Tensor:
        return activations if self.second is None else self.second(activations)


class MLP(Network):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        size = architecture.hidden_size
        self.second = nn.Linear(size, size) if architecture.n_layers == 2 else None

    def activate(self, pre_activations: Tensor) -> Tensor:
        return pre_activations.sigmoid()

    def propagate(self, activations: Tensor) -> Tensor:
        return activations if self.second is None else self.second(activations).sigmoid()  # (batch, H)

    def _pass_signal_through(self, generator: torch.Generator) -> None:
        if self.second is not None:
            nn.init.orthogonal_(self.second.weight, gain=4, generator=generator)  # a sigmoid's slope is 1/4
            self.second.bias.copy_(-self.second.weight.sum(1) / 2)


class LSTM(Network):
    """`nn.LSTM`'s equations and gate order, with the input half of the gates from the sparse layer."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        size = architecture.hidden_size
        self.recurrent = nn.Linear(size, 4 * size)
        self.second = nn.LSTM(size, size) if architecture.n_layers == 2 else None

    def propagate(self, activations: Tensor) -> Tensor:
        from_inputs = activations.unflatten(0, (-1, self.architecture.n_steps))
        recur = Recurrence.apply if from_inputs.is_cpu else fused_recurrence
        states = recur(from_inputs, self.recurrent.weight, self.recurrent.bias)
        if self.second is not None:
            states = self.second(states)[0]
        return states.sum(0) if self.architecture.sum_steps else states[-1]  # (batch, H)

    def _pass_signal_through(self, generator: torch.Generator) -> None:
        if self.second is not None:
            content = self.second.get_parameter("weight_ih_l0").chunk(4)[2]
            # Half-open gates halve the summed signal.
            nn.init.orthogonal_(content, gain=2, generator=generator)


def fused_recurrence(from_inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """From the inputs' share of the gates, (batch, steps, 4H), to the hidden states, (steps, batch, H).

    This is torch's own LSTM, with input weights that pass the gates through unchanged.
    """
    parts = [
        torch.eye(len(weight), dtype=weight.dtype, device=weight.device),
        weight,
        bias,
        torch.zeros_like(bias),
    ]
    packed = torch.cat([part.flatten() for part in parts]).split(
        [part.numel() for part in parts]
    )  # for cuDNN
    parameters = [piece.view_as(part) for piece, part in zip(packed, parts, strict=True)]
    start = from_inputs.new_zeros(1, len(from_inputs), weight.shape[1])
    # With biases, one layer, no dropout, ready for a backward pass, one direction, and steps first.
    return torch.lstm(
        from_inputs.transpose(0, 1), (start, start), parameters, True, 1, 0.0, True, False, False
    )[0]


NETWORKS: dict[str, type[Network]] = {"mlp": MLP, "lstm": LSTM}
