"""An owner's program: it blurs a picture with the real MIOpen, and prints the result.

It runs in a root of rocm.py. It shares no code with rdna1fix, and knows nothing of profiles.
"""

import json
import sys
from ctypes import CDLL, byref, c_bool, c_float, c_int, c_size_t, c_void_p, create_string_buffer

CHANNELS, PIXELS = 8, 12
FLOAT, TO_CARD, FROM_CARD = 1, 1, 2

miopen = CDLL("libMIOpen.so.1")


def call(name, *arguments):
    if status := getattr(miopen, name)(*arguments):
        sys.exit(f"{name} returned {status}")


def new(name, *arguments):
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made


def tensor(values, *shape):
    data = bytes((c_float * len(values))(*values))
    described, memory = new("miopenCreateTensorDescriptor"), new("hipMalloc", c_size_t(len(data)))
    call("miopenSet4dTensorDescriptor", described, FLOAT, *shape)
    call("hipMemcpy", memory, data, c_size_t(len(data)), TO_CARD)
    return described, memory


picture = json.loads(sys.argv[1])
handle, settings = new("miopenCreate"), new("miopenCreateConvolutionDescriptor")
call("miopenInitConvolutionDescriptor", settings, 0, 1, 1, 1, 1, 1, 1)
x = tensor(picture, 1, CHANNELS, PIXELS, PIXELS)
weights = tensor([1 / 72] * CHANNELS * CHANNELS * 9, CHANNELS, CHANNELS, 3, 3)
y = tensor([0] * len(picture), 1, CHANNELS, PIXELS, PIXELS)
workspace = new("hipMalloc", c_size_t(1 << 20)), c_size_t(1 << 20)

operands, found = (*x, *weights, settings), create_string_buffer(64)
answers = (1, byref(c_int()), found)
call("miopenFindConvolutionForwardAlgorithm", handle, *operands, *y, *answers, *workspace, c_bool())
algorithm, one, zero = c_int.from_buffer(found), byref(c_float(1)), byref(c_float(0))
call("miopenConvolutionForward", handle, one, *operands, algorithm, zero, *y, *workspace)

blurred = (c_float * len(picture))()
call("hipMemcpy", blurred, y[1], c_size_t(4 * len(picture)), FROM_CARD)
print(json.dumps(list(blurred)))
