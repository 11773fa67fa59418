"""scancel and scontrol."""
