"""Read logs, and the records that our own tests have left."""
