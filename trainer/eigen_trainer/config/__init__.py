"""What a run is made of: settings, presets, and the choices among them."""
