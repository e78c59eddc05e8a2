"""What a solver iterates on: a filter or a shifted inverse, and the choice. They affect speed only."""
