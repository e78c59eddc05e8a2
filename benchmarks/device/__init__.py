"""Everything that needs a card."""
