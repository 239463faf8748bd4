"""Classify text: give each one label."""
