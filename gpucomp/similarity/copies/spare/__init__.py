"""Whether a file is spare, which it is only if deleting it loses nothing. See `rule`."""
