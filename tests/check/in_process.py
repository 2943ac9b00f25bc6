"""Judge one call in this process, as `check` does in the program's."""

from rdna1fix.check.inside import operators
from rdna1fix.check.inside.compare import compare
from rdna1fix.check.inside.inputs import KeptInputs
from rdna1fix.check.inside.reference import outputs_of


def judged(operator, *args, result=None, is_gpu=False, piece_size=1 << 22, **kwargs):
    """Of the operator's own result, or of `result`: a value, or a function that stands for it."""
    arguments = operators.bind(operator, args, kwargs)
    before = KeptInputs(operator, arguments, operators.on_cpu).arguments
    if result is None:
        result = operator(*args, **kwargs)
    elif callable(result):
        result = result()
    outputs = outputs_of(operator, arguments, result)
    return compare(operator, before, outputs, is_gpu, piece_size=piece_size)


def verdict(operator, *args, **options):
    return judged(operator, *args, **options).status
