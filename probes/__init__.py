"""Read a machine into frozen, typed facts. Nothing here judges, prints or starts GPU work."""
