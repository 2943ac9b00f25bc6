"""Install the patched module behind a boot guard, verify it, and take it away again."""
