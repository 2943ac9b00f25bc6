"""Try the routes until one passes, keep what that needs, and undo it on request."""
