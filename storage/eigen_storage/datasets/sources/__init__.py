"""Where each family of data sets comes from, and how its files are read."""
