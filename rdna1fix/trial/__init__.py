"""Check and verify the trial boot, and build the module for new kernels."""
