"""Find the driver's source, patch it, build it, install it under guard and roll it back."""
