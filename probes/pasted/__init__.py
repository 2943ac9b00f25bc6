"""Read a machine from a text that someone has pasted."""
