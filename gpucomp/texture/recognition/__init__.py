"""What a texture model holds, and how it turns a tile of pixels into class probabilities."""
