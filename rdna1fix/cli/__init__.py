"""Define the commands. Each parses its options, calls a workflow, and prints the result."""
