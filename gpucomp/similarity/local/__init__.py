"""Local features: finding how one picture maps onto another, and how much of it that predicts."""
