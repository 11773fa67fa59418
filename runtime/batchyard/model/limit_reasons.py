"""Slurm's pending reason for each limit."""

_KINDS = ("cpu", "mem", "node", "billing", "gres", "license")


def _each(pattern: str, memory: str, **irregular: str) -> dict[str, str]:
    words = ("Cpu", memory, "Node", "Billing", "GRES", "License")
    return {kind: pattern.format(word) for kind, word in zip(_KINDS, words, strict=True)} | irregular


def _of(owner: str, memory: str) -> dict[str, dict[str, str]]:
    def each(pattern: str, **irregular: str) -> dict[str, str]:
        return _each(owner + pattern, memory, **{kind: owner + name for kind, name in irregular.items()})

    return {
        "grp_jobs": {"": f"{owner}GrpJobsLimit"},
        "grp_submit_jobs": {"": f"{owner}GrpSubmitJobsLimit"},
        "grp_wall": {"wall": f"{owner}GrpWallLimit"},
        "max_wall": {"wall": f"{owner}MaxWallDurationPerJobLimit"},
        "grp_tres": each("Grp{}", cpu="GrpCpuLimit", mem="GrpMemLimit", node="GrpNodeLimit"),
        "grp_tres_mins": each("Grp{}Minutes", cpu="GrpCPUMinutesLimit"),
        "grp_tres_run_mins": each("Grp{}RunMinutes", cpu="GrpCPURunMinutesLimit"),
        "max_tres": each("Max{}PerJob", cpu="MaxCpuPerJobLimit", node="MaxNodePerJobLimit"),
        "max_tres_per_node": each("Max{}PerNode"),
        "max_tres_mins": each("Max{}MinutesPerJob", cpu="MaxCpuMinutesPerJobLimit"),
    }


OF_ASSOCIATIONS = _of("Assoc", "Mem") | {
    "max_jobs": {"": "AssocMaxJobsLimit"},
    "max_submit_jobs": {"": "AssocMaxSubmitJobLimit"},
}
"""By the field of `Limits`, and then by the TRES up to its slash."""
OF_QOS = _of("QOS", "Memory") | {
    "max_jobs": {"": "QOSMaxJobsPerUserLimit"},
    "max_submit_jobs": {"": "QOSMaxSubmitJobPerUserLimit"},
    "min_tres": _each("QOSMin{}", "Memory", cpu="QOSMinCpuNotSatisfied"),
    "max_tres_per_user": _each(
        "QOSMax{}PerUser", "Memory", cpu="QOSMaxCpuPerUserLimit", node="QOSMaxNodePerUserLimit"
    ),
    "max_jobs_per_account": {"": "MaxJobsPerAccount"},
    "max_submit_jobs_per_account": {"": "MaxSubmitJobsPerAccount"},
    "max_tres_per_account": _each("Max{}PerAccount", "Memory"),
}
LIMIT_REASONS = [
    name for table in (OF_ASSOCIATIONS, OF_QOS) for names in table.values() for name in names.values()
]
