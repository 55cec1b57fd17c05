"""Training from cached tokens: what the frozen layers of a backbone give is worked out only once."""
