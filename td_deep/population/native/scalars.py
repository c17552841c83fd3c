"""Arithmetic on single numbers, loops and branches, emitted as LLVM instructions."""

import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from llvmlite import ir

from td_deep.population.native.trace import Unsupported

POINTER = ir.PointerType()
INDEX = ir.IntType(64)
SHORT_AXIS = 4


def register_type(dtype: torch.dtype) -> Any:
    if dtype in (torch.float32, torch.float64):
        return ir.FloatType() if dtype == torch.float32 else ir.DoubleType()
    if dtype.is_floating_point or dtype.is_complex:
        raise Unsupported(str(dtype))
    return ir.IntType(1 if dtype == torch.bool else 8 * dtype.itemsize)


def memory_type(dtype: torch.dtype) -> Any:
    return ir.IntType(8) if dtype == torch.bool else register_type(dtype)


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number in the generated code. Python's operators on it emit instructions."""

    code: "Emitter"
    value: Any
    dtype: torch.dtype

    def binary(self, other: Any, floats: str, signed: str, unsigned: str = "", bools: str = "") -> "Scalar":
        other = self.code.number(other, self.dtype)
        name = (
            floats if self.dtype.is_floating_point else signed if self.dtype.is_signed else unsigned or signed
        )
        emit = getattr(self.code.builder, bools if bools and self.dtype == torch.bool else name)
        return self.code.once((name, self, other), self.dtype, lambda: emit(self.value, other.value))

    def compare(self, relation: str, other: Any) -> "Scalar":
        other, builder = self.code.number(other, self.dtype), self.code.builder
        emit = builder.icmp_signed if self.dtype.is_signed else builder.icmp_unsigned
        if self.dtype.is_floating_point:
            emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        return self.code.once(
            (relation, self, other), torch.bool, lambda: emit(relation, self.value, other.value)
        )

    def __add__(self, other: Any) -> "Scalar":
        return self.binary(other, "fadd", "add", bools="or_")

    def __sub__(self, other: Any) -> "Scalar":
        return self.binary(other, "fsub", "sub")

    def __rsub__(self, other: Any) -> "Scalar":
        return self.code.number(other, self.dtype) - self

    def __mul__(self, other: Any) -> "Scalar":
        return self.binary(other, "fmul", "mul")

    def __truediv__(self, other: Any) -> "Scalar":
        return self.binary(other, "fdiv", "sdiv", "udiv")

    def __rtruediv__(self, other: Any) -> "Scalar":
        return self.code.number(other, self.dtype) / self

    def __and__(self, other: Any) -> "Scalar":
        return self.binary(other, "", "and_")

    def __or__(self, other: Any) -> "Scalar":
        return self.binary(other, "", "or_")

    def __xor__(self, other: Any) -> "Scalar":
        return self.binary(other, "", "xor")

    def __invert__(self) -> "Scalar":
        return self ^ -1

    def __lt__(self, other: Any) -> "Scalar":
        return self.compare("<", other)

    def __gt__(self, other: Any) -> "Scalar":
        return self.compare(">", other)

    __radd__, __rmul__ = __add__, __mul__

    def where(self, chosen: Any, otherwise: Any) -> "Scalar":
        dtype = (chosen if isinstance(chosen, Scalar) else otherwise).dtype
        a, b = self.code.number(chosen, dtype), self.code.number(otherwise, dtype)
        return self.code.once(
            ("where", self, a, b), dtype, lambda: self.code.builder.select(self.value, a.value, b.value)
        )

    def call(self, function: str, *others: Any) -> "Scalar":
        """An LLVM intrinsic, such as `sqrt` or `smax`."""
        args = [self, *(self.code.number(other, self.dtype) for other in others)]
        return self.code.once(
            (function, *args), self.dtype, lambda: self.code.intrinsic(function, [a.value for a in args])
        )

    def to(self, dtype: torch.dtype) -> "Scalar":
        return (
            self
            if dtype == self.dtype
            else self.code.once((dtype, self), dtype, lambda: self._convert(dtype))
        )

    def _convert(self, dtype: torch.dtype) -> Any:
        builder, wider = self.code.builder, dtype.itemsize > self.dtype.itemsize or self.dtype == torch.bool
        if dtype == torch.bool:
            return self.compare("!=", 0).value
        if self.dtype.is_floating_point and not dtype.is_floating_point:
            # An out-of-range conversion is poison to LLVM; the saturating one is defined.
            name = f"llvm.fptosi.sat.i64.{self.value.type.intrinsic_name}"
            whole = builder.call(self.code.declare(name, INDEX, [self.value.type]), [self.value])
            return builder.trunc(whole, register_type(dtype))
        if self.dtype.is_floating_point:
            emit = builder.fpext if wider else builder.fptrunc
        elif dtype.is_floating_point:
            emit = builder.sitofp if self.dtype.is_signed else builder.uitofp
        else:
            emit = (builder.sext if self.dtype.is_signed else builder.zext) if wider else builder.trunc
        return emit(self.value, register_type(dtype))


Index = Scalar | int


class Variable:
    """A number that a loop changes."""

    def __init__(self, initial: Scalar) -> None:
        self.code, self.dtype = initial.code, initial.dtype
        self.slot = self.code.allocate(initial.value)

    def get(self) -> Scalar:
        return Scalar(self.code, self.code.builder.load(self.slot), self.dtype)

    def set(self, scalar: Scalar) -> None:
        self.code.builder.store(scalar.value, self.slot)


class Emitter:
    """The body of one function, which returns whether it met a fault."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.prologue = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.prologue.position_before(self.prologue.branch(self.builder.block))
        self.fault = function.append_basic_block()
        ir.IRBuilder(self.fault).ret(ir.IntType(1)(1))
        self.known: ChainMap[Hashable, Scalar] = ChainMap()  # what is already computed, by enclosing scope
        self.constants: dict[Hashable, Scalar] = {}

    def once(self, key: Hashable, dtype: torch.dtype, emit: Callable[[], Any]) -> Scalar:
        return self.remember(key, lambda: Scalar(self, emit(), dtype))

    def remember(self, key: Hashable, compute: Callable[[], Scalar]) -> Scalar:
        for scope in self.known.maps:
            if key in scope:
                return scope[key]
        self.known[key] = result = compute()
        return result

    def number(self, number: Any, dtype: torch.dtype = torch.int64) -> Scalar:
        if isinstance(number, Scalar):
            return number.to(dtype)
        key = repr(number), dtype
        if key not in self.constants:
            kind = register_type(dtype)
            if dtype.is_floating_point:
                plain = float(number) if abs(number) <= torch.finfo(dtype).max else number * math.inf
            else:
                plain = bool(number) if dtype == torch.bool else int(number) % 2**kind.width
            self.constants[key] = Scalar(self, kind(plain), dtype)
        return self.constants[key]

    def allocate(self, initial: Any) -> Any:
        slot = self.prologue.alloca(initial.type)
        self.builder.store(initial, slot)
        return slot

    def declare(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        module = self.function.module
        return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, arguments), name)

    def intrinsic(self, function: str, values: Sequence[Any]) -> Any:
        kind = values[0].type
        suffix = (
            f"v{kind.count}{kind.element.intrinsic_name}"
            if isinstance(kind, ir.VectorType)
            else kind.intrinsic_name
        )
        name = f"llvm.{function}.{suffix}"
        if function in ("erf", "expm1"):  # the C library's, for doubles; LLVM has none
            name = function
        return self.builder.call(self.declare(name, kind, [kind] * len(values)), values)

    def go_on_if(self, condition: Scalar, otherwise: Any) -> None:
        following = self.function.append_basic_block()
        self.builder.cbranch(condition.value, following, otherwise)
        self.builder.position_at_end(following)

    @contextlib.contextmanager
    def loop(self, count: Index, stop: Callable[[], Scalar] | None = None) -> Iterator[Index]:
        """From 0 to count - 1, where count is at least 1; ending early once `stop` holds."""
        if count == 1:
            yield 0
            return
        builder, before = self.builder, self.builder.block
        body = self.function.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        counter = builder.phi(INDEX)
        counter.add_incoming(INDEX(0), before)
        self.known = self.known.new_child()
        yield Scalar(self, counter, torch.int64)
        following = Scalar(self, builder.add(counter, INDEX(1), flags=["nuw", "nsw"]), torch.int64)
        done = following.compare("==", count)
        done = done if stop is None else done | stop()
        counter.add_incoming(following.value, builder.block)
        self.known = self.known.parents
        self.go_on_if(done, body)

    def for_each(self, shape: Sequence[int], body: Callable[[tuple[Index, ...]], None]) -> None:
        """A short last axis is written out, so that the one before it can be vectorized."""
        if 0 in shape:
            return
        short = len(shape) > 0 and shape[-1] <= SHORT_AXIS
        with contextlib.ExitStack() as stack:
            outer = tuple(stack.enter_context(self.loop(size)) for size in shape[: len(shape) - short])
            for position in [(*outer, index) for index in range(shape[-1])] if short else [outer]:
                body(position)
