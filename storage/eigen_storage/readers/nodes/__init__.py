"""What is known about the nodes: their labels, features and splits, and the ids that join those to edges."""
