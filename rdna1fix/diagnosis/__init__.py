"""Turn facts into findings and ranked routes, by pure rules."""
