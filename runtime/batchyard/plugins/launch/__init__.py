"""Task-launch plugins, which run a task in its user's container image."""
