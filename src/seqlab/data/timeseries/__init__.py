"""Dates and numbers, as people save them."""
