"""A second torch device, "simulated", whose tensors keep their values on the CPU.

Like a GPU, it refuses an operation that mixes devices. Like Apple's, it has no float64. It notes each
operation for which a GPU would keep the CPU waiting. It says nothing of kernels or speed.

Importing it changes torch for the whole process, so `test_devices.py` gives it a process of its own.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "simulated"
aten = torch.ops.aten
_setup_privateuseone_for_python_backend(NAME)
getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16]
torch.autograd.set_multithreading_enabled(False)

operations: list[str] = []
waits: list[str] = []

_TRANSFERS = (aten._to_copy, aten.copy_)
_INDEXING = (
    aten.index,
    aten.index_put,
    aten.index_put_,
    aten._index_put_impl_,
)  # these take indices from the CPU
_READ_BACK = (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select)


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("The simulated device has no float64.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=f"{NAME}:0", **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"{self.held} on {NAME}"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, kind = dict(kwargs or {}), operation.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_cpu = [each for each in tensors if not isinstance(each, Simulated) and each.ndim]
        indices = [each for each in args[1] if each is not None] if kind in _INDEXING else []
        if kind not in _TRANSFERS and any(all(each is not index for index in indices) for each in on_cpu):
            raise RuntimeError(f"{operation} mixes the CPU with the simulated device.")
        leaves = torch.device(kwargs.get("device") or NAME).type != NAME
        if leaves or on_cpu or kind in _READ_BACK or any(index.dtype == torch.bool for index in indices):
            waits.append(str(operation))
        operations.append(str(operation))

        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        plain_args, plain_kwargs = tree_map_only(Simulated, lambda each: each.held, (args, kwargs))
        result = operation(*plain_args, **plain_kwargs)
        if leaves:
            return result
        # An operation in place hands back its own argument.
        given = {id(getattr(each, "held", each)): each for each in tensors if operation._schema.is_mutable}
        return tree_map_only(torch.Tensor, lambda t: given[id(t)] if id(t) in given else Simulated(t), result)


def _made_on_the_cpu(factory):
    return lambda *args, **kwargs: Simulated(factory(*args, **kwargs | {"device": torch.device("cpu")}))


def _copy_from(source, target, non_blocking=False):
    waits.append("_copy_from")
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


def _lstm_cell(from_input, from_state, cell, input_bias=None, state_bias=None):
    """The kernel that torch's LSTM expects of every accelerator."""
    operations.append("fused LSTM cell")
    admit, keep, content, show = (from_input + from_state + input_bias + state_bias).chunk(4, dim=1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * content.tanh()
    return show.sigmoid() * cell.tanh(), cell, cell


_kernels = torch.library.Library("aten", "IMPL")
for _factory in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.eye.default,
    aten.arange.default,
    aten.arange.start,
):
    _kernels.impl(_factory, _made_on_the_cpu(_factory), "PrivateUse1")
_kernels.impl("_copy_from", _copy_from, "PrivateUse1")
_kernels.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
