"""Made-up machines, and a way to run real programs on them."""
