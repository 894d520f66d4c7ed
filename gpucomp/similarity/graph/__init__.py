"""Matches: each query's candidates, and their geometric verification."""
