"""What monitors ask for: health, and Prometheus metrics."""
