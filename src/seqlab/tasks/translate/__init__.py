"""Translate: turn one text into another, from examples of pairs."""
