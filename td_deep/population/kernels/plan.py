"""How a perceptron and its batch are laid out on one multiprocessor of a GPU, and what fits there.

The limits come from compiling the kernels for sm_80 and sm_90 with tests/population/kernels/footprint.py,
and reading their use of shared memory and registers. None of this has been timed on a GPU.
"""

from dataclasses import dataclass

SMALLEST_BLOCK = 16  # of a tensor-core product
NARROW = 64  # up to here, four warps hold a layer
MAX_WIDTH = 128  # a layer's weights pass through shared memory whole
MAX_HIDDEN_UNITS = 384  # the gradient keeps them all in registers
MAX_DEPTH = 6
MAX_BATCH = 1024  # one program goes through it alone


@dataclass(frozen=True)
class Plan:
    """Everything that a kernel is compiled for."""

    sizes: tuple[int, ...]  # inputs, hidden widths, outputs
    batch: int
    activation: str
    layer_norm: bool
    precision: str = "float32"
    matrix_vector: bool = False  # the forward pass of one input: multiply and sum, with no tensor cores

    @property
    def layers(self) -> int:
        return len(self.sizes) - 1

    @property
    def padded(self) -> tuple[int, ...]:
        smallest = 1 if self.matrix_vector else SMALLEST_BLOCK
        return tuple(max(smallest, 1 << (size - 1).bit_length()) for size in self.sizes)

    @property
    def dot_precision(self) -> str:
        """Three TF32 products, of high and low halves, give float32's accuracy on tensor cores."""
        return {"float32": "tf32x3", "tf32": "tf32"}[self.precision]

    @property
    def tile(self) -> int:
        """How many inputs are on chip at once. With 64, the gradient spills registers."""
        if self.matrix_vector:
            return 1
        return SMALLEST_BLOCK if self.batch <= SMALLEST_BLOCK else 32

    @property
    def tiles(self) -> int:
        return -(-self.batch // self.tile)

    @property
    def warps(self) -> int:
        warps = 4 if max(self.padded) <= NARROW else 8
        return warps // 2 if self.matrix_vector else warps

    @property
    def shared_memory(self) -> int:
        """Bytes that were enough for the largest networks allowed, in either kernel."""
        return 1024 * (96 if max(self.padded) <= NARROW else 160)

    def why_too_large(self) -> str | None:
        limits = {
            "hidden layers": (self.layers - 1, MAX_DEPTH),
            "inputs in a batch": (self.batch, MAX_BATCH),
            "units in a layer": (max(self.sizes), MAX_WIDTH),
            "padded hidden units": (sum(self.padded[1:-1]), MAX_HIDDEN_UNITS),
        }
        for what, (count, limit) in limits.items():
            if count > limit:
                return f"{count:,} {what} are more than the kernels' limit of {limit:,}"
        return None
