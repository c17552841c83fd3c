"""The text of one LLVM function: instructions, loops, branches, loads and stores."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from td_deep.compiler.arrays import Array, Buffer, Home, Layout
from td_deep.compiler.values import Affine, Position, Value, literal, type_of

if TYPE_CHECKING:
    from td_deep.compiler.loops import Loop

SELDOM = ', !prof !{!"branch_weights", i32 1, i32 9999}'


class Variable:
    """A value that a loop changes."""

    def __init__(self, code: "Emitter", dtype: torch.dtype, lanes: int = 1, initial: Any = None) -> None:
        self.code, self.dtype, self.lanes = code, dtype, lanes
        self.slot = code.reserve(type_of(dtype, lanes))
        if initial is not None:
            self.set(initial)

    def get(self) -> Value:
        return self.code.emit(
            f"load {type_of(self.dtype, self.lanes)}, ptr {self.slot}", self.dtype, self.lanes
        )

    def set(self, value: Any) -> None:
        self.code.line(f"store {self.code.value(value, self.dtype).spread(self.lanes)}, ptr {self.slot}")


class Emitter:
    def __init__(self, declarations: dict[str, str], bases: dict[Home, str], index_type: torch.dtype) -> None:
        self.declarations, self.bases, self.index_type = declarations, bases, index_type
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.names, self.block = 0, "entry"
        self.known: dict[Hashable, Any] = {}  # what is already computed, on every path to here
        self.registers: dict[Buffer, Variable] = {}
        self.faulted = Variable(self, torch.bool, initial=False)

    def text(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "entry:", *self.prologue, *self.lines, "ret void", "}", ""])

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def reserve(self, kind: str) -> str:
        slot = f"%{self.name()}"
        self.prologue.append(f"{slot} = alloca {kind}")
        return slot

    def emit(self, instruction: str, dtype: torch.dtype, lanes: int = 1) -> Value:
        value = Value(self, f"%{self.name()}", dtype, lanes)
        self.lines.append(f"{value.text} = {instruction}")
        return value

    def pure(self, instruction: str, dtype: torch.dtype, lanes: int = 1) -> Value:
        key = instruction, dtype
        if key not in self.known:
            self.known[key] = self.emit(instruction, dtype, lanes)
        return self.known[key]

    def remember(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = compute()
        return self.known[key]

    def call(self, name: str, dtype: torch.dtype, lanes: int, *args: Value) -> Value:
        result = type_of(dtype, lanes)
        if name.startswith("llvm."):
            self.declarations[name] = f"declare {result} @{name}({', '.join(arg.type for arg in args)})"
        return self.pure(f"call {result} @{name}({', '.join(map(str, args))})", dtype, lanes)

    def value(self, number: Any, dtype: torch.dtype | None = None) -> Value:
        """An index, unless a dtype is given."""
        dtype = dtype or self.index_type
        if isinstance(number, Value):
            return number.to(dtype)
        if not isinstance(number, Affine):
            return Value(self, literal(number, dtype), dtype)
        parts = [value if factor == 1 else value * factor for value, factor in number.terms]
        if number.count > 1:
            steps = (f"{self.value(number.constant + i * number.step)}" for i in range(number.count))
            parts.append(Value(self, f"<{', '.join(steps)}>", self.index_type, number.count))
        elif number.constant or not parts:
            parts.append(self.value(number.constant))
        return sum(parts[1:], parts[0]).to(dtype)

    def join(self, parts: Sequence[Value]) -> Value:
        """Single numbers as the lanes of one value."""
        if len(parts) == 1:
            return parts[0]
        joined = Value(self, "poison", parts[0].dtype, len(parts))
        for lane, part in enumerate(parts):
            joined = self.pure(f"insertelement {joined}, {part}, i32 {lane}", part.dtype, len(parts))
        return joined

    def divide(self, a: Value, b: Value) -> Value:
        return a.binary(b, "fdiv", "sdiv", "udiv")

    def root(self, x: Value) -> Value:
        return x.call("sqrt")

    def fault_if(self, condition: Value) -> None:
        """Only noted: the code goes on with a harmless number, as no thread may leave before a barrier."""
        self.faulted.set(self.faulted.get() | condition.any())

    def emit_loop(self, loop: "Loop") -> None:
        raise NotImplementedError

    def emit_loops(self, loops: Sequence["Loop"]) -> None:
        for loop in loops:
            with self.scope():
                self.emit_loop(loop)

    # Control flow

    def begin_block(self, label: str) -> None:
        self.line(f"{label}:")
        self.block = label

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self.known)
        yield
        while len(self.known) > count:
            self.known.popitem()

    @contextlib.contextmanager
    def when(self, condition: Value | None, seldom: bool = False) -> Iterator[None]:
        inside, after = self.name(), self.name()
        if condition is not None:
            self.line(f"br {condition}, label %{inside}, label %{after}{SELDOM * seldom}")
            self.begin_block(inside)
        with self.scope():
            yield
        if condition is not None:
            self.line(f"br label %{after}")
            self.begin_block(after)

    def when_set(self, flag: Array | None) -> contextlib.AbstractContextManager[None]:
        return self.when(None if flag is None else flag.only(self))

    @contextlib.contextmanager
    def loop(self, count: int | Value, stop: Callable[[], Value] | None = None) -> Iterator[Any]:
        """From 0 to count - 1, where count is at least 1; ending early once `stop` holds."""
        if count == 1:
            yield 0
            return
        before, body, after = self.block, self.name(), self.name()
        self.line(f"br label %{body}")
        self.begin_block(body)
        counter, place = self.emit("", self.index_type), len(self.lines) - 1
        with self.scope():
            yield counter
            following = self.emit(f"add nuw nsw {counter}, 1", self.index_type)
            done = following.equals(count) if stop is None else following.equals(count) | stop()
        self.lines[place] += f"phi {counter.type} [0, %{before}], [{following.text}, %{self.block}]"
        self.line(f"br {done}, label %{after}, label %{body}")
        self.begin_block(after)

    def each(self, count: int, unrolled: int = 1) -> Iterator[Any]:
        """Every index below `count`, in order, with up to `unrolled` of them to a turn of the loop."""
        if count >= unrolled:
            with self.loop(count // unrolled) as turn:
                yield from (turn if unrolled == 1 else turn * unrolled + i for i in range(unrolled))
        yield from range(count - count % unrolled, count)

    def positions(self, shape: Sequence[int]) -> Iterator[Position]:
        if 0 not in shape:
            with contextlib.ExitStack() as loops:
                yield tuple(loops.enter_context(self.loop(size)) for size in shape)

    def unravel(self, flat: Any, shape: Sequence[int]) -> tuple[Any, ...]:
        position = []
        for size in reversed(shape[1:]):
            flat, index = divmod(flat, size) if size > 1 else (flat, 0)
            position.append(index)
        return (flat, *reversed(position))[: len(shape)]

    # Memory

    def pointer(self, base: str, kind: str, offset: Any) -> str:
        """Pointers are text, with their type."""
        if offset in (0, Affine()):
            return base
        moved = self.pure(f"getelementptr {kind}, {base}, {self.value(offset)}", torch.int64)
        return f"{base.rpartition(' ')[0]} {moved.text}"

    def start_of(self, buffer: Buffer) -> str:
        base = self.bases[buffer.home]
        if buffer.home is not Home.TABLE:
            return self.pointer(base, "i8", buffer.start)
        kind, entry = base.rpartition(" ")[0], self.pointer(base, "i64", buffer.start)
        return f"{kind} {self.pure(f'load {kind}, {entry}, !invariant.load !{{}}', torch.int64).text}"

    def addresses(self, buffer: Buffer, offset: Affine) -> list[tuple[str, int]]:
        """Where the lanes are, and how many lie together at each place."""
        kind, start = type_of(_stored_as(buffer.dtype)), self.start_of(buffer)
        if offset.is_scattered:
            offsets = self.value(offset)
            return [(self.pointer(start, kind, offsets.pick([lane])), 1) for lane in range(offsets.lanes)]
        base = self.pointer(start, kind, Affine(offset.terms))
        if offset.step == 1:
            return [(self.pointer(base, kind, offset.constant), offset.count)]
        return [(self.pointer(base, kind, offset.constant + i * offset.step), 1) for i in range(offset.count)]

    def load(self, layout: Layout, position: Position, again: bool = False) -> Value:
        """`again` reads the memory even if this loop has read or written the place before."""
        buffer, offset = layout.buffer, layout.locate(position)

        def read() -> Value:
            if buffer.home is Home.REGISTER:
                return self.registers[buffer].get()
            kind = _stored_as(buffer.dtype)
            parts = [
                self.emit(f"load {type_of(kind, lanes)}, {address}, align {kind.itemsize}", kind, lanes)
                for address, lanes in self.addresses(buffer, offset)
            ]
            return self.join(parts).cast("trunc", buffer.dtype)

        return read() if again else self.remember((buffer, offset), read)

    def store(self, layout: Layout, position: Position, number: Any) -> None:
        buffer, offset = layout.buffer, layout.locate(position)
        value = self.known[buffer, offset] = self.value(number, buffer.dtype)
        if buffer.home is Home.REGISTER:
            if buffer not in self.registers:
                self.registers[buffer] = Variable(self, buffer.dtype)
            self.registers[buffer].set(value)
        elif buffer.home is not Home.NOWHERE:
            value = value.cast("zext", _stored_as(buffer.dtype))
            for lane, (address, lanes) in enumerate(self.addresses(buffer, offset)):
                part = value.pick([lane]) if lanes == 1 else value.spread(lanes)
                self.line(f"store {part}, {address}, align {buffer.dtype.itemsize}")


def _stored_as(dtype: torch.dtype) -> torch.dtype:
    return torch.uint8 if dtype == torch.bool else dtype
