"""Compare the operators of an owner's program with the CPU, and route around the bad ones."""
