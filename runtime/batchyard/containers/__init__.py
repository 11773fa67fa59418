"""The container service, which runs jobs on a node."""
