"""The store as models see it: features, bands, splits and scores."""
