"""Runs a bundle without PyTorch."""
