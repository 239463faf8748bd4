"""Readers, splits and tokenizers. Nothing here knows of models."""
