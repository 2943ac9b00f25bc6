"""Compare a language model on the card with the same model on the CPU."""
