"""The HTTP server, its routes and the dashboard."""
