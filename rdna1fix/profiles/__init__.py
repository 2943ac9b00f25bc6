"""Save profiles, apply them inside a program by a hook, and run programs under them."""
