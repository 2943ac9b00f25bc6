"""Turn results into views for a terminal, JSON and Markdown. Only the command line prints them."""
