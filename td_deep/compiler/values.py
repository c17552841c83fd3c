"""Numbers in the generated code. Python's operators on them emit LLVM instructions."""

import math
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from td_deep.compiler.graph import Unsupported

if TYPE_CHECKING:
    from td_deep.compiler.emitter import Emitter

TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bool: "i1",
    torch.uint8: "i8",
    **{dtype: f"i{8 * dtype.itemsize}" for dtype in (torch.int8, torch.int16, torch.int32, torch.int64)},
}
PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def type_of(dtype: torch.dtype, lanes: int = 1) -> str:
    if dtype not in TYPES:
        raise Unsupported(str(dtype))
    return TYPES[dtype] if lanes == 1 else f"<{lanes} x {TYPES[dtype]}>"


def literal(number: float, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return "true" if number else "false"
    if not dtype.is_floating_point:
        half = 2 ** (8 * dtype.itemsize - 1)
        return str((int(number) + half) % (2 * half) - half)
    if abs(number) > torch.finfo(dtype).max:
        number = math.copysign(math.inf, number)
    if dtype == torch.float32:
        [number] = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


class Value:
    """One number, or several lanes of them. A single one is spread over the lanes of what it meets."""

    __slots__ = ("code", "dtype", "lanes", "text")

    def __init__(self, code: "Emitter", text: str, dtype: torch.dtype, lanes: int = 1) -> None:
        self.code, self.text, self.dtype, self.lanes = code, text, dtype, lanes

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __eq__(self, other: object) -> bool:
        """Whether they are one and the same in the code; `equals` emits a comparison."""
        return isinstance(other, Value) and (self.text, self.dtype) == (other.text, other.dtype)

    def __hash__(self) -> int:
        return hash(self.text)

    def spread(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        if self.text[0] != "%":
            return Value(self.code, f"splat ({self})", self.dtype, lanes)
        kind = type_of(self.dtype, lanes)
        return self.code.pure(f"insertelement {kind} poison, {self}, i32 0", self.dtype, lanes).pick(
            [0] * lanes
        )

    def pick(self, places: list[int], more: "Value | None" = None) -> "Value":
        """Chosen lanes of this value, whose numbering goes on into `more`."""
        if self.lanes == 1:
            return self.spread(len(places))
        if len(places) == 1:
            return self.code.pure(f"extractelement {self}, i32 {places[0]}", self.dtype)
        mask = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
        return self.code.pure(f"shufflevector {self}, {more or self}, {mask}", self.dtype, len(places))

    def alike(self, *others: Any) -> list["Value"]:
        values = [self, *(self.code.value(other, self.dtype) for other in others)]
        lanes = max(value.lanes for value in values)
        return [value.spread(lanes) for value in values]

    def binary(self, other: Any, floats: str, signed: str, unsigned: str = "", bools: str = "") -> "Value":
        a, b = self.alike(other)
        name = floats if a.dtype.is_floating_point else signed if a.dtype.is_signed else unsigned or signed
        return self.code.pure(
            f"{bools if bools and a.dtype == torch.bool else name} {a}, {b.text}", a.dtype, a.lanes
        )

    def compare(self, relation: str, other: Any) -> "Value":
        (a, b), name = self.alike(other), PREDICATES[relation]
        if a.dtype.is_floating_point:
            test = f"fcmp {'u' if name == 'ne' else 'o'}{name}"
        else:
            test = f"icmp {'' if name in ('eq', 'ne') else 's' if a.dtype.is_signed else 'u'}{name}"
        return self.code.pure(f"{test} {a}, {b.text}", torch.bool, a.lanes)

    def __add__(self, other: Any) -> "Value":
        return self.binary(other, "fadd", "add", bools="or")

    def __sub__(self, other: Any) -> "Value":
        return self.binary(other, "fsub", "sub")

    def __rsub__(self, other: Any) -> "Value":
        return self.code.value(other, self.dtype) - self

    def __neg__(self) -> "Value":
        return (
            self.code.pure(f"fneg {self}", self.dtype, self.lanes)
            if self.dtype.is_floating_point
            else 0 - self
        )

    def __mul__(self, other: Any) -> "Value":
        return self.binary(other, "fmul", "mul")

    def __truediv__(self, other: Any) -> "Value":
        return self.code.divide(*self.alike(other))

    def __rtruediv__(self, other: Any) -> "Value":
        return self.code.value(other, self.dtype) / self

    def __divmod__(self, other: int) -> tuple["Value", "Value"]:
        """Of an index, which is never negative."""
        return self.binary(other, "", "udiv"), self.binary(other, "", "urem")

    def __and__(self, other: Any) -> "Value":
        return self.binary(other, "", "and")

    def __or__(self, other: Any) -> "Value":
        return self.binary(other, "", "or")

    def __xor__(self, other: Any) -> "Value":
        return self.binary(other, "", "xor")

    def __lshift__(self, other: Any) -> "Value":
        return self.binary(other, "", "shl")

    def __rshift__(self, other: Any) -> "Value":
        return self.binary(other, "", "ashr", "lshr")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __lt__(self, other: Any) -> "Value":
        return self.compare("<", other)

    def __gt__(self, other: Any) -> "Value":
        return self.compare(">", other)

    def __abs__(self) -> "Value":
        return self.call("fabs") if self.dtype.is_floating_point else (self < 0).where(-self, self)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Any) -> "Value":
        return self.compare("==", other)

    def isnan(self) -> "Value":
        return self.compare("!=", self)

    def any(self) -> "Value":
        """Of the lanes."""
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.v{self.lanes}i1", torch.bool, 1, self)

    def where(self, chosen: Any, otherwise: Any) -> "Value":
        dtype = (chosen if isinstance(chosen, Value) else otherwise).dtype
        a, b = self.code.value(chosen, dtype).alike(otherwise)
        lanes = max(self.lanes, a.lanes)
        return self.code.pure(f"select {self}, {a.spread(lanes)}, {b.spread(lanes)}", dtype, lanes)

    def call(self, function: str, *others: Any) -> "Value":
        """An LLVM intrinsic. Only those that IEEE 754 defines to the last bit may be used."""
        args = self.alike(*others)
        return self.code.call(f"llvm.{function}.{args[0].suffix}", self.dtype, args[0].lanes, *args)

    def fma(self, factor: Any, addend: Any) -> "Value":
        return self.call("fma", factor, addend)

    def sqrt(self) -> "Value":
        return self.code.root(self)

    @property
    def suffix(self) -> str:
        kind = f"{'f' if self.dtype.is_floating_point else 'i'}{8 * self.dtype.itemsize}"
        return kind if self.lanes == 1 else f"v{self.lanes}{kind}"

    def cast(self, instruction: str, dtype: torch.dtype) -> "Value":
        if type_of(dtype, self.lanes) == self.type:
            return Value(self.code, self.text, dtype, self.lanes)
        return self.code.pure(f"{instruction} {self} to {type_of(dtype, self.lanes)}", dtype, self.lanes)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        if dtype == torch.bool:
            return self.compare("!=", 0)
        wider = dtype.itemsize > self.dtype.itemsize or self.dtype == torch.bool
        if self.dtype.is_floating_point and dtype.is_floating_point:
            return self.cast("fpext" if wider else "fptrunc", dtype)
        if self.dtype.is_floating_point:
            # An out-of-range conversion is poison to LLVM; the saturating one is defined.
            name = f"llvm.fptosi.sat.{Value(self.code, '', torch.int64, self.lanes).suffix}.{self.suffix}"
            return self.code.call(name, torch.int64, self.lanes, self).to(dtype)
        if dtype.is_floating_point:
            return self.cast("sitofp" if self.dtype.is_signed else "uitofp", dtype)
        return self.cast(("sext" if self.dtype.is_signed else "zext") if wider else "trunc", dtype)


@dataclass(frozen=True)
class Affine:
    """An index as a sum of multiples, so that one place has one name however it was reached.

    It stands for `count` evenly spaced indices at once. With a step of 1 in memory, they are one load.
    """

    terms: tuple[tuple[Value, int], ...] = ()
    constant: int = 0
    count: int = 1
    step: int = 0

    @staticmethod
    def of(index: "Index") -> "Affine":
        if isinstance(index, Value):
            return Affine(((index, 1),))
        return index if isinstance(index, Affine) else Affine(constant=index)

    def __add__(self, index: "Index") -> "Affine":
        other, factors = Affine.of(index), dict(self.terms)
        for value, factor in other.terms:
            factors[value] = factors.get(value, 0) + factor
        terms = tuple(sorted(factors.items(), key=lambda term: (term[0].lanes, term[0].text)))
        return Affine(
            terms, self.constant + other.constant, max(self.count, other.count), self.step + other.step
        )

    def __mul__(self, by: int) -> "Affine":
        terms = tuple((value, factor * by) for value, factor in self.terms)
        return Affine(terms, self.constant * by, self.count, self.step * by)

    __radd__ = __add__

    @property
    def is_scattered(self) -> bool:
        return any(value.lanes > 1 for value, _ in self.terms)


Index = int | Value | Affine
Position = tuple[Index, ...]


def lanes_from(first: Index, count: int, step: int = 1) -> Index:
    return first if count == 1 else Affine(count=count, step=step) + first


def lanes_of(position: Position) -> int:
    return max((Affine.of(index).count for index in position), default=1)
