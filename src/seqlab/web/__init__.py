"""The report and the playground, which share their views."""
