"""Published models, which transformers loads. Only `names` is imported without that extra."""
