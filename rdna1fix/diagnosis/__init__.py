"""Pure rules from facts to findings and ranked routes."""
