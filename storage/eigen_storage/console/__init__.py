"""What both commands show: progress, errors, and the style of figures."""
