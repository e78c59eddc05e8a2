"""What is on disk: graphs, data sets, spectra and the store that holds them."""

import sys
from pathlib import PureWindowsPath

# Both commands and every Python entry import this package before anything that Windows lacks.
if sys.platform == "win32":
    _refusal = "eigen-service does not run on Windows itself. Install it under WSL (`wsl --install`)."
    if PureWindowsPath(sys.argv[0]).stem in ("eigen-service", "trainer"):
        sys.exit(f"Error: {_refusal}")
    raise ImportError(_refusal)
