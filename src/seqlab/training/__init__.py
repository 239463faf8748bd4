"""The one training loop, with its optimizer, schedule and choice of device."""
