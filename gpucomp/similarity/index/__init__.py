"""A gallery on disk that can grow: a SQLite catalogue and a file of signatures."""
