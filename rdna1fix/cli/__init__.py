"""The click commands: parse, call one function, and print what `report` makes of it."""
