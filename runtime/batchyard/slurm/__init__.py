"""Everything that speaks Slurm: options, formats and commands."""
