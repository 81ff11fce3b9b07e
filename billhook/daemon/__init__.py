"""The running service: settings, learners, HTTP, metrics and the dashboard."""
