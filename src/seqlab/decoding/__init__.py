"""Turning a network's next-token odds into sequences."""
