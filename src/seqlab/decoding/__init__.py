"""Turning a network's next-token logits into sequences."""
