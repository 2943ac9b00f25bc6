"""Call HIP, rocBLAS and MIOpen through ctypes.

It uses only functions whose arguments have not changed since ROCm 5.2. That rules out
`hipGetDeviceProperties`, whose structure changed in ROCm 6. It needs Python 3.8, and no package.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping, Sequence
from ctypes import byref, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

#: The types of numbers, as `struct` names them.
FLOAT, HALF = "f", "e"
ONE, ZERO = byref(c_float(1)), byref(c_float(0))

#: For each library: how its functions' names begin, and the function that explains a status.
_LIBRARIES = {
    "HIP": ("hip", "hipGetErrorName"),
    "rocBLAS": ("rocblas", "rocblas_status_to_string"),
    "MIOpen": ("miopen", "miopenGetErrorString"),
}
_TO_CARD, _FROM_CARD = 1, 2
_MIOPEN_TYPES = {HALF: 0, FLOAT: 1}
_ROCBLAS_TYPES = {HALF: 150, FLOAT: 151}
_NOT_TRANSPOSED = 111


class CallFailed(Exception):
    """A library's function returned an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class CardTensor(NamedTuple):
    """A tensor as MIOpen takes it: its description, then its place in the card's memory."""

    description: c_void_p
    memory: c_void_p


class Rocm:
    """One installation. `files` has the path of each library, which is loaded at its first call."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self._loaded: dict[str, ctypes.CDLL] = {}
        self._handles: dict[str, c_void_p] = {}
        self._allocated: list[c_void_p] = []

    def load(self, library: str) -> ctypes.CDLL:
        """Return a library, and load it if this is its first use."""
        if library not in self._loaded:
            self._loaded[library] = ctypes.CDLL(self.files[library])
        return self._loaded[library]

    def call(self, function: str, *arguments: Any) -> None:
        """Call a function of any of the libraries. Raise `CallFailed` if it returns an error."""
        name = next(name for name, (start, _) in _LIBRARIES.items() if function.startswith(start))
        library = self.load(name)
        if status := library[function](*arguments):
            explain = library[_LIBRARIES[name][1]]
            explain.restype = c_char_p
            meaning = (explain(status) or b"unknown").decode(errors="replace")
            raise CallFailed(f"{function} returned {status} ({meaning})", status)

    def create(self, function: str, *arguments: Any) -> c_void_p:
        """Call a function that stores a new object through its first argument."""
        made = c_void_p()
        self.call(function, byref(made), *arguments)
        return made

    def number(self, function: str) -> int:
        """Call a function that stores an integer through its only argument, and return that."""
        value = c_int()
        self.call(function, byref(value))
        return value.value

    def text(self, function: str, gpu: int) -> str:
        """Call a function that stores a text about a GPU, and return that."""
        value = ctypes.create_string_buffer(256)
        self.call(function, value, len(value), gpu)
        return value.value.decode(errors="replace")

    def handle(self, function: str) -> c_void_p:
        """Return the one handle of rocBLAS or MIOpen, which `function` makes."""
        if function not in self._handles:
            self._handles[function] = self.create(function)
        return self._handles[function]

    # The card's memory

    def free_memory(self) -> int:
        """Return the card's free memory in bytes."""
        free, total = c_size_t(), c_size_t()
        self.call("hipMemGetInfo", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> c_void_p:
        """Allocate bytes on the card. They are kept until `free_all`."""
        self._allocated.append(self.create("hipMalloc", c_size_t(size)))
        return self._allocated[-1]

    def free_all(self) -> None:
        """Free all memory that `allocate` has given out."""
        while self._allocated:
            self.call("hipFree", self._allocated.pop())

    def write(self, memory: c_void_p, data: bytes) -> None:
        """Copy bytes to the card."""
        self.call("hipMemcpy", memory, data, c_size_t(len(data)), _TO_CARD)

    def read(self, memory: c_void_p, count: int, kind: str) -> tuple[float, ...]:
        """Copy `count` numbers of the type `kind` from the card."""
        data = ctypes.create_string_buffer(count * struct.calcsize(kind))
        self.call("hipMemcpy", data, memory, c_size_t(len(data)), _FROM_CARD)
        return struct.unpack(f"{count}{kind}", data)

    # Arithmetic

    def multiply(self, sizes: tuple[int, int, int], kind: str, *matrices: c_void_p) -> None:
        """Compute c = A B, with sums in float32.

        `sizes` are the rows and the columns of C, then the columns of A. Matrices are stored column
        by column.
        """
        rows, _, inner = sizes
        a, b, c = matrices
        stored = _ROCBLAS_TYPES[kind]
        summed = _ROCBLAS_TYPES[FLOAT]
        start = (self.handle("rocblas_create_handle"), _NOT_TRANSPOSED, _NOT_TRANSPOSED, *sizes)
        if kind == FLOAT:
            self.call("rocblas_sgemm", *start, ONE, a, rows, b, inner, ZERO, c, rows)
            return
        factors = (a, stored, rows, b, stored, inner)
        result = (c, stored, rows)
        self.call("rocblas_gemm_ex", *start, ONE, *factors, ZERO, *result, *result, summed, 0, 0, 0)

    def miopen(self, function: str, *arguments: Any) -> None:
        """Call a function of MIOpen, with its handle as the first argument."""
        self.call(function, self.handle("miopenCreate"), *arguments)

    def tensor(self, memory: c_void_p, shape: Sequence[int], kind: str = FLOAT) -> CardTensor:
        """Describe some of the card's memory to MIOpen as a tensor of four dimensions."""
        description = self.create("miopenCreateTensorDescriptor")
        self.call("miopenSet4dTensorDescriptor", description, _MIOPEN_TYPES[kind], *shape)
        return CardTensor(description, memory)


class _Algorithm(ctypes.Structure):
    """MIOpen's `miopenConvAlgoPerf_t`."""

    _fields_ = (("algorithm", c_int), ("milliseconds", c_float), ("memory", c_size_t))


class Convolution:
    """One direction of a convolution: Forward, BackwardData or BackwardWeights.

    Making it has MIOpen search for an algorithm, as PyTorch does. `tensors` are the two that this
    direction reads, then the one that it writes.
    """

    def __init__(
        self, rocm: Rocm, direction: str, padding: int, stride: int, *tensors: CardTensor
    ) -> None:
        first, second, result = tensors
        settings = rocm.create("miopenCreateConvolutionDescriptor")
        steps = (padding, padding, stride, stride, 1, 1)
        rocm.call("miopenInitConvolutionDescriptor", settings, 0, *steps)

        self._rocm = rocm
        self._function = f"miopenConvolution{direction}"
        size = c_size_t()
        read = [first.description, second.description]
        if direction == "Forward":  # this one function takes the filters first
            read.reverse()
        ask_size = f"{self._function}GetWorkSpaceSize"
        rocm.miopen(ask_size, *read, settings, result.description, byref(size))
        workspace = (rocm.allocate(max(size.value, 1)), size)

        best, count = _Algorithm(), c_int()
        operands = (*first, *second, settings)
        answers = (1, byref(count), byref(best))
        search = f"miopenFindConvolution{direction}Algorithm"
        rocm.miopen(search, *operands, *result, *answers, *workspace, c_bool(False))
        self._arguments = (ONE, *operands, best.algorithm, ZERO, *result, *workspace)

    def run(self) -> None:
        """Start the convolution on the card."""
        self._rocm.miopen(self._function, *self._arguments)


def pack(values: Sequence[float], kind: str) -> bytes:
    """Return numbers as bytes of the type `kind`."""
    return struct.pack(f"{len(values)}{kind}", *values)
