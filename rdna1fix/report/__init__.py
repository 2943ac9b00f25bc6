"""Terminal, JSON and Markdown views. They return what to show, and the CLI prints it."""
