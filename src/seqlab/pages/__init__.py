"""What tasks build their views and routes from: templates, charts and the worker."""
