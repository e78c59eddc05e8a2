"""Networks that see what a linear filter cannot. Each learns by itself, and votes beside the filter."""
