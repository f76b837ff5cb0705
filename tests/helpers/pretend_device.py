"""A device that computes on the CPU, but is as strict as a GPU about where a tensor lies.

PyTorch cannot take a back end away again, and once it has one it believes in an accelerator. So
call `install` only in a process of its own.
"""

import functools

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
aten = torch.ops.aten
COPIES = aten.copy_.default, aten._to_copy.default
INDEXING = aten.index.Tensor, aten.index_put.default, aten.index_put_.default


class OnDevice(torch.Tensor):
    """Wraps the CPU tensor `held`, which has the numbers."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("the device has no float64")  # as MPS has none
        with torch.inference_mode(held.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls, held.shape, held.stride(), dtype=held.dtype, device=f"{NAME}:0"
            )
        tensor.held = held
        return tensor

    def __reduce_ex__(self, protocol):
        """A file gives it back as `map_location="cpu"` would."""
        return self.held.__reduce_ex__(protocol)

    def __repr__(self):
        return f"OnDevice({self.held})"

    def numpy(self):
        raise TypeError("a tensor on the device cannot become an array")

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # In inference mode, operators that are made of others arrive whole.
        if (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if operator not in COPIES:
            require_one_device(operator, args, kwargs)
        stays = kwargs.get("device") is None or kwargs["device"].type == NAME
        if "device" in kwargs:
            kwargs = {**kwargs, "device": "cpu"}

        held_args, held_kwargs = tree_map_only(cls, lambda tensor: tensor.held, (args, kwargs))
        result = operator(*held_args, **held_kwargs)
        if result is held_args[0]:  # it worked in place
            return args[0]
        return tree_map_only(torch.Tensor, cls, result) if stays else result


def require_one_device(operator, args, kwargs):
    """As on a GPU, a single number may come from the CPU, and so may an index in brackets."""
    if operator in INDEXING:
        args = args[0], *args[2:]
    for value in tree_leaves((args, kwargs)):
        if isinstance(value, torch.Tensor) and not isinstance(value, OnDevice) and value.ndim:
            raise RuntimeError(f"{operator} got tensors on two devices")


def allocator(operator):
    return lambda *args, **kwargs: OnDevice(operator(*args, **{**kwargs, "device": "cpu"}))


@functools.cache  # keeps the library, whose operators go when it does
def install():
    """Make NAME a device."""
    _setup_privateuseone_for_python_backend(NAME)
    library = torch.library.Library("aten", "IMPL")
    for operator in aten.empty.memory_format, aten.empty_strided.default:
        library.impl(operator, allocator(operator), "PrivateUse1")
    return library
