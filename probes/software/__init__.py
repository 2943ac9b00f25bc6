"""Read the owner's programs, and the PyTorch and ROCm that they use."""
