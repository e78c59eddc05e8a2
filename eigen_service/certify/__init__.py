"""What makes a result right: measuring it, probing for what is missing, and its final form."""
