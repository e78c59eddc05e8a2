"""What is on disk: graphs, data sets, spectra and the store that holds them."""
