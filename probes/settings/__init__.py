"""Read the variables that matter to ROCm, and find the files that set them."""
