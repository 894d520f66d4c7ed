"""What is built on the context signatures besides their distance."""
