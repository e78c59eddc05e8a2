"""`trainer report`: a run, a sweep or a comparison as one HTML file."""
