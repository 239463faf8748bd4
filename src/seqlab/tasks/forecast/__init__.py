"""Forecast: continue series of numbers, with intervals."""
