"""What to say of the settings that the manifest took nothing from. Only their names are ever shown."""

from collections.abc import Iterator

from batchyard.moving.conf_files import Conf, Setting

_NEEDLESS = set(
    """
    accountingstoragebackuphost accountingstoragehost accountingstorageparameters accountingstoragepass
    accountingstorageport accountingstoragetres accountingstoragetype accountingstorageuser
    accountingstoreflags acctgatherprofiletype authaltparameters authalttypes authinfo authtype
    batchstarttimeout bcastaddr communicationparameters credtype debugflags eiotimeout epilogmsgtime
    getenvtimeout grestypes groupupdateforce groupupdatetime jobacctgathertype launchtype level linkspeed
    logtimeformat maxdbdmsgs plugindir port proctracktype returntoservice routeplugin slurmctldaddr
    slurmctlddebug slurmctldlogfile slurmctldpidfile slurmctldport slurmctldsyslogdebug slurmctldtimeout
    slurmddebug slurmdlogfile slurmdpidfile slurmdport slurmdspooldir slurmdsyslogdebug slurmdtimeout
    slurmduser slurmschedlogfile slurmschedloglevel slurmuser srunportrange statesavelocation taskplugin
    tcptimeout trackwckey treewidth
    """.split()  # noqa: SIM905
)
_OBSOLETE = set(
    """
    accountingstorageloc accountingstorejobcomment cachegroups checkpointtype cryptotype defaultstoragehost
    defaultstorageloc defaultstoragepass defaultstorageport defaultstoragetype defaultstorageuser fastschedule
    jobcheckpointdir jobcredentialprivatekey jobcredentialpubliccertificate schedulerport schedulerrootfilter
    slurmeventhandler slurmgroup
    """.split()  # noqa: SIM905
)
_AS_HERE = {
    "completewait": "0", "inactivelimit": "0", "killonbadexit": "0", "overtimelimit": "0", "resvoverrun": "0",
    "waittime": "0", "usepam": "0", "firstjobid": "1", "disablerootjobs": "no",
}  # fmt: skip
"""Values that ask for what Batchyard does anyway, as does any plugin called `none`."""
_ADVICE = {
    "firstjobid": "--accounts carries the next job id over",
    "jobsubmitplugins": "write its rules as a `submitPolicy`",
    "clifilterplugins": "write its rules as a `submitPolicy`",
    "jobcomptype": "finished jobs are in the store, for sacct",
    "mpidefault": "srun always serves PMI; see docs/mpi.md",
    "privatedata": "everybody can see every job",
    "prologslurmctld": "only nodes run a prolog",
    "epilogslurmctld": "only nodes run an epilog",
    "cores": "GPUs are not tied to CPUs",
    "cpus": "GPUs are not tied to CPUs",
}


_UNREAD = {
    "cgroup.conf": "each job is held to its CPUs, memory and GPUs; see docs/containers.md",
    "job_container.conf": "each job has a TMPDIR of its own under `containers.tmpDir`, and shares /tmp",
    "job_submit.lua": "write its rules as a `submitPolicy`",
    "oci.conf": "see docs/images.md",
    "plugstack.conf": "there are no SPANK plugins; for Pyxis's options, see docs/images.md",
    "topology.yaml": "list its switches in `topology.switches`",
}


def _is_needless(setting: Setting) -> bool:
    key, value = setting.key.lower(), setting.value.lower()
    return key in _NEEDLESS or value.rpartition("/")[2] == "none" or _AS_HERE.get(key) == value


def unused(conf: Conf) -> Iterator[str]:
    for each in conf.unasked():
        if (key := each.key.lower()) not in _OBSOLETE and not _is_needless(each):
            advice = f"; {_ADVICE[key]}" if key in _ADVICE else ""
            yield f"{each.place}: {each.key}: not carried over{advice}"


def summaries(conf: Conf) -> Iterator[str]:
    for name, advice in _UNREAD.items():
        if (conf.folder / name).is_file():
            yield f"{name}: not read; {advice}"
    rest = conf.unasked()
    if obsolete := [each.key for each in rest if each.key.lower() in _OBSOLETE]:
        yield f"Skipped, being obsolete or a vendor's: {', '.join(obsolete)}"
    if needless := [each.key for each in rest if _is_needless(each) and each.key not in obsolete]:
        yield f"Not needed: {', '.join(dict.fromkeys(needless))}"
