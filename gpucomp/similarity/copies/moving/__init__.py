"""Moving copies into a folder, and back. No file is replaced, and none is ever without a name."""
