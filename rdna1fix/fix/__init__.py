"""Walk the routes until the test passes: the steps, their venvs, and edits to profiles."""
