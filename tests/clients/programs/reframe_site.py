site_configuration = {
    "systems": [
        {
            "name": "peer",
            "hostnames": [".*"],
            "partitions": [
                {
                    "name": f"by_{scheduler}",
                    "scheduler": scheduler,
                    "launcher": "srun",
                    "access": ["--partition=main"],
                    "environs": ["builtin"],
                }
                for scheduler in ("slurm", "squeue")
            ],
        }
    ]
}
