"""Generate text: predict each token from those before it."""
