class LaunchError(Exception):
    """Ends the `batchyard` command, with this sentence and exit code 1."""
