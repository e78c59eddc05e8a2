"""What the other two packages exchange: a graph, its splits and its spectrum, and their rules."""
