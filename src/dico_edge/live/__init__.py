"""The live pipeline of `watch` and `Feed`: inputs, then a session for each camera, then the writer."""
