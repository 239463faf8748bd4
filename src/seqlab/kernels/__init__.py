"""The fast forms of what `models/` writes plainly. Each is tested against its plain form."""
