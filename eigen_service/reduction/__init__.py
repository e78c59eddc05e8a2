"""Taking a graph apart into twins and components, with neighbours close in memory."""
