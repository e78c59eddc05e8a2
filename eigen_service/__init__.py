"""Graph in, certified spectrum out."""
