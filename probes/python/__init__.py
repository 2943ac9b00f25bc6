"""Read Python environments and their packages, without running the owner's code."""
