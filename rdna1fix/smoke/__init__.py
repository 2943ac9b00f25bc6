"""The Conv2d test, its supervisor, and the search for a MIOpen profile that passes it."""
