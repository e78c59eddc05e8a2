"""Products, filters and steps, each with a CPU kernel and a torch form."""
