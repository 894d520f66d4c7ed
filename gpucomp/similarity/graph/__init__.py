"""Matches: candidates, their verification, the match graph, and what is read from it."""
