"""Compare two files of results that torch_samples.py has saved."""

import os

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


def _load(path):
    return torch.load(path, weights_only=False) if os.path.exists(path) else {}


def differences(pairs_of_files):
    """How many samples ran alone, and those of them that failed or differed under `check`."""
    count, failed, differed = 0, {}, []
    for alone, checked in (map(_load, pair) for pair in pairs_of_files):
        for key, outputs in alone.items():
            if isinstance(outputs, str):
                continue
            count, other = count + 1, checked.get(key, "it did not run")
            if isinstance(other, str):
                failed[key] = other
            elif len(outputs) != len(other) or not all(map(_is_close, outputs, other)):
                differed.append(key)
    return count, failed, differed
