"""The dispatcher's front door on each host."""
