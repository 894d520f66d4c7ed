"""Each hot path beside its peer and the machine's ceiling, and the papers' experiments."""
