"""The jobs that seqlab learns. `base.py` says what one is, and `pipeline.py` trains any of them."""
