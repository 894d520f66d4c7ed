"""What the user has decided about labels, their check, and suggestions for items with none."""
