"""What users ask of a gallery: searches, neighbours, matrices, embeddings and `Index`."""
