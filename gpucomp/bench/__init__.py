"""Each hot path beside its peer and the ceiling of the machine."""
