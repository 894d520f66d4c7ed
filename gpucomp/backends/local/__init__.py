"""The primitives of local features: detection, description, voting and geometric fitting."""
