"""Compare two files of results that torch_samples.py has saved."""

import torch


def _is_close(one, other):
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    if not (one.is_floating_point() or one.is_complex()):
        return torch.equal(one, other)
    share = 1e-4 if torch.finfo(one.dtype).bits >= 32 else 2e-2
    wide = torch.complex128 if one.is_complex() else torch.float64
    one, other = one.to(wide), other.to(wide)
    largest = one.abs().nan_to_num(0, 0).max().item() if one.numel() else 0
    return torch.allclose(one, other, share, share * max(largest, 1e-2), equal_nan=True)


def differences(alone_file, checked_file):
    """How many samples ran alone, and those of them that failed or differed under `check`."""
    alone, checked = (torch.load(file, weights_only=False) for file in (alone_file, checked_file))
    ran = {key: outputs for key, outputs in alone.items() if not isinstance(outputs, str)}
    failed, differed = {}, []
    for key, outputs in ran.items():
        other = checked.get(key, "it did not run")
        if isinstance(other, str):
            failed[key] = other
        elif len(outputs) != len(other) or not all(map(_is_close, outputs, other)):
            differed.append(key)
    return len(ran), failed, differed
