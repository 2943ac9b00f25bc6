"""Diagnose PyTorch and ROCm on AMD RDNA1 cards."""
