"""The machine: its files and URLs, its limits, and the libraries that share the process."""
