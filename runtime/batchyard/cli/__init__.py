"""The `batchyard` command and the one-machine launcher."""
