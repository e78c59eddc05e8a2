"""One request, from its destination to its store: the cache, Dask, and resuming."""
