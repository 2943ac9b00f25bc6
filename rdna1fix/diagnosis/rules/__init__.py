"""The rules, a module for each subject. Each module lists its own in `RULES`."""
