"""Read the visibility variables as ROCr (`RvdFilter`) and HIP (`Device::init`) read them.

Each function takes the `unique_id` of every GPU that its layer starts with. It returns the
positions of those that stay, in their new order.
"""

import re
from collections.abc import Sequence

C_SPACE = " \t\n\v\f\r"
_STRTOL = re.compile(r"([+-]?)(?:0X([0-9A-F]+)|(0[0-7]*)|([1-9][0-9]*))")


def uuid(unique_id: int) -> str:
    """Return the UUID by which a visibility variable can name a GPU."""
    return f"GPU-{unique_id:016x}" if unique_id else "GPU-XX"


def _rocr_index(item: str, unique_ids: Sequence[int]) -> int:
    """Return the position that one item of ROCR_VISIBLE_DEVICES names, or -1."""
    if item.startswith("G"):
        matches = [
            n for n, id_ in enumerate(unique_ids) if id_ and uuid(id_).upper().startswith(item)
        ]
        if len(matches) == 1 and len(item) > len("GPU-"):
            return matches[0]
        return -1
    match = _STRTOL.fullmatch(item)
    if match is None or len(item.lstrip("+-0X")) > 24:
        return -1
    sign, hexadecimal, octal, decimal = match.groups()
    if hexadecimal:
        number = int(sign + hexadecimal, 16)
    elif octal:
        number = int(sign + octal, 8)
    else:
        number = int(sign + decimal)
    as_long = max(-(1 << 63), min(number, (1 << 63) - 1))
    return as_long % (1 << 32)  # ROCr stores the result of strtol in 32 bits.


def rocr_visible(value: str | None, unique_ids: Sequence[int]) -> list[int]:
    """Apply ROCR_VISIBLE_DEVICES. The list ends at the first item that is invalid or repeated."""
    if value is None:
        return list(range(len(unique_ids)))
    chosen: list[int] = []
    for raw in value.removesuffix(",").split(",")[: len(unique_ids)]:
        item = raw.strip(C_SPACE).upper()
        if not item:  # the runtime throws, and so does not start
            return []
        index = _rocr_index(item, unique_ids)
        if not 0 <= index < len(unique_ids) or index in chosen:
            break
        chosen.append(index)
    return chosen


def hip_visible(value: str | None, unique_ids: Sequence[int]) -> list[int]:
    """Apply HIP_VISIBLE_DEVICES. The list ends at the first invalid item. Repeats are skipped."""
    if value is None:
        return list(range(len(unique_ids)))
    chosen: list[int] = []
    for item in value.split(","):
        matches = (
            n
            for n, unique_id in enumerate(unique_ids)
            if item == str(n) or ("GPU-" in item and item in uuid(unique_id))
        )
        index = next(matches, None)
        if index is None:
            break
        if index not in chosen:
            chosen.append(index)
    return chosen
