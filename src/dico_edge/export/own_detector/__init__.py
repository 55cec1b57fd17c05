"""A user's own ONNX detector, wrapped so that it takes and gives what every detector of a bundle does."""
