"""Local files and folders: where they are, who may read them, and replacing them in one step."""
