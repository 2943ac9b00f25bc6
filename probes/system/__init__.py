"""Read the operating system, its kernels and driver, and what rdna1fix has installed there."""
