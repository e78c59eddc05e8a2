"""Linear filters on a graph, applied to many signals in one pass over U and Ã."""
