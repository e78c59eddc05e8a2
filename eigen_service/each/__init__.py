"""Collections: many graphs in, and a spectrum for each out. See docs/collections.md."""
