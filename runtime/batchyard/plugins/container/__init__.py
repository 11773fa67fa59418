"""Container plugins, which hold a job's processes on a node."""
