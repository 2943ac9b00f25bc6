"""Test the card with a fixed set of cases, and search for MIOpen settings that pass them."""
