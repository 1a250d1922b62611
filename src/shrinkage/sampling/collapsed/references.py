"""Pass named tuples to kernels by reference.

numba passes a tuple as all the numbers in it, which for a `Chain` is several hundred. Writing that
out at every call is slow to compile, and for a small model costs as much as the arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The address of a named tuple. Its fields read as usual."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    def field(self, name: str) -> Any:
        """Give a field's type. A tuple inside a tuple is reached by reference too."""
        kind = self.target[self.target.fields.index(name)]
        return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def _refer(_: Any, value: Any) -> Any:
    """Put a named tuple on the caller's stack, and give its address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(value)(value), generate


refer: Any = intrinsic(_refer)


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        return kind.field(name)


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    # No kernel writes to a tuple. Saying so lets a field be read once, outside a vectorised loop.
    for argument in builder.function.args[2:]:
        if isinstance(getattr(argument.type, "pointee", None), ir.Aggregate):
            argument.add_attribute("noalias")
            argument.attributes.dereferenceable = context.get_abi_sizeof(argument.type.pointee)
    field = cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name))
    return field if isinstance(kind.field(name), Reference) else builder.load(field)
