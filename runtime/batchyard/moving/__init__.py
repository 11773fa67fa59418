"""`batchyard import-slurm`: a Slurm site's configuration and accounts, as Batchyard's."""
