"""One graph: which ends of which components to solve, and putting them together."""
