"""Every option of sbatch, srun and salloc in Slurm 22.05.

Refused options are listed too, so that they are refused by name and abbreviations resolve as in Slurm.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Literal

from batchyard.slurm.options import Option, OptionTable, standard_options

_SPELLING = re.compile(r"(?:-(\w) )?--([\w|-]+)(\[)?(?:=([^]]+))?]?")
_PREFIXES = {"sbatch": ("SBATCH",), "srun": ("SLURM", "SRUN"), "salloc": ("SALLOC",)}
_READ_BY_ALL = ("SLURM_CLUSTERS", "SLURM_HINT")


def _option(
    support: Literal["works", "hint", "refused"], spelling: str, help: str, variables: str = ""
) -> Option:
    """`*_NAME` is a variable with each command's prefix. Of two variables, the later wins."""
    match = _SPELLING.fullmatch(spelling)
    assert match, spelling
    short, names, optional, value = match.groups("")
    name, *aliases = names.split("|")
    return Option(name, short, value, help, bool(optional), tuple(aliases), tuple(variables.split()), support)


_works, _hint, _refused = partial(_option, "works"), partial(_option, "hint"), partial(_option, "refused")

_NO_BUFFERS = "there are no burst buffers"
_NO_FREQUENCY = "clock frequencies are not managed"
_NO_BROADCAST = "copy the program with sbcast first"
_OWN_IDENTITY = "a job runs as whoever submits it; use sudo or sg"

_COMMON = [
    _works("-A --account=NAME", "The account to charge. By default the user's own.", "*_ACCOUNT"),
    _works("--acctg-freq=TYPE=SECONDS", "How often each type of profile is sampled.", "*_ACCTG_FREQ"),
    _refused("--bb=SPEC", _NO_BUFFERS, "*_BURST_BUFFER"),
    _refused("--bbf=FILE", _NO_BUFFERS),
    _works("-b --begin=TIME", "Start no earlier than this."),
    _works("-D --chdir|workdir=DIR", "The working directory.", "SLURM_WORKING_DIR SLURM_REMOTE_CWD"),
    _refused("--cluster-constraint=LIST", "there are no federations"),
    _works("-M --clusters|cluster=NAMES", "This cluster's name, or `all`.", "SLURM_CLUSTERS *_CLUSTERS"),
    _works("--comment=TEXT", "A note that is kept with the job."),
    _works(
        "-C --constraint=LIST", "Node features, such as `a&(b|c)`, `[a|b]` or `[a*2&b*4]`.", "*_CONSTRAINT"
    ),
    _refused("--container=PATH", "use --container-image", "SBATCH_CONTAINER SRUN_CONTAINER SALLOC_CONTAINER"),
    _refused("--container-entrypoint", "give the image's entry point as the command"),
    _works("--container-env=NAMES", "Variables whose value replaces the image's own."),
    _works("--container-image=IMAGE", "Run in this image: a path, `[REGISTRY#]NAME[:TAG]`, or `none`."),
    _works("--container-mount-home", "The image sees your home, as it does by default."),
    _works("--container-mounts=LIST", "What else the image sees: `SOURCE[:TARGET[:ro]],...`."),
    _refused("--container-name=NAME", "no container outlasts its task; give the job a --container-image"),
    _works("--container-readonly", "An image is always read-only."),
    _refused("--container-remap-root", "a task in an image keeps its user"),
    _refused("--container-save=PATH", "images are read-only; use apptainer build"),
    _works("--container-workdir=DIR", "The working directory in the image."),
    _refused("--container-writable", "images are read-only; mount a folder to write in"),
    _works("--no-container-entrypoint", "The image's entry point is never run."),
    _works("--no-container-mount-home", "Keep your home out of the image."),
    _works("--no-container-remap-root", "A task in an image always keeps its user."),
    _works("--contiguous", "Nodes that follow one another in the manifest."),
    _hint("-S --core-spec=N", "Cores to leave to the system. It gets a warning.", "*_CORE_SPEC"),
    _works("--cores-per-socket=N", "Only nodes with at least this many CPUs to a socket."),
    _refused("--cpu-freq=RANGE", _NO_FREQUENCY, "SLURM_CPU_FREQ_REQ"),
    _works("--cpus-per-gpu=N", "CPUs for each GPU.", "*_CPUS_PER_GPU"),
    _works("-c --cpus-per-task=N", "CPUs for each task.", "SRUN_CPUS_PER_TASK"),
    _works("--deadline=TIME", "Drop the job if it cannot end by then."),
    _hint("--delay-boot=MINUTES", "How long to put off rebooting nodes.", "*_DELAY_BOOT"),
    _works("-d --dependency=LIST", "Jobs to wait for, such as `afterok:12:13`.", "SLURM_DEPENDENCY"),
    _works(
        "-m --distribution=LAYOUT",
        "How tasks go to nodes: `block`, `cyclic`, `plane=N` or `arbitrary`. `,pack` fills the first.",
        "SBATCH_DISTRIBUTION SLURM_DISTRIBUTION",
    ),
    _works("-x --exclude=NODES", "Nodes to keep off: a host list, or a file's path with a `/`."),
    _works(
        "--exclusive[=MODE]",
        "Whole nodes, with `user` or `mcs` too. For a step, as `--exact`.",
        "*_EXCLUSIVE",
    ),
    _works("-B --extra-node-info=S:C:T", "Sockets and cores at once. The threads are a hint."),
    _refused("--gid=GROUP", _OWN_IDENTITY),
    _works(
        "--gpu-bind=TYPE",
        "`none`, `closest` (all), `single:N`, `per_task:N`, `map_gpu:LIST` or `mask_gpu:LIST`.",
        "*_GPU_BIND",
    ),
    _refused("--gpu-freq=SPEC", _NO_FREQUENCY, "*_GPU_FREQ"),
    _works("-G --gpus=TYPE:N", "GPUs in all, at least one on each node. The type is optional.", "*_GPUS"),
    _works("--gpus-per-node=TYPE:N", "GPUs on each node.", "*_GPUS_PER_NODE"),
    _works("--gpus-per-socket=TYPE:N", "GPUs for each of `--sockets-per-node`."),
    _works("--gpus-per-task=TYPE:N", "GPUs for each task.", "*_GPUS_PER_TASK"),
    _works("--gres=LIST", "On each node: `NAME[:TYPE][:COUNT],...`, or `none`.", "*_GRES SLURM_STEP_GRES"),
    _hint("--gres-flags=TYPE", "Whether CPUs must be near their GPUs.", "*_GRES_FLAGS"),
    _hint("--hint=TYPE", "Whether to use hardware threads.", "SLURM_HINT *_HINT"),
    _works("-H --hold", "Queue the job, but do not start it until it is released."),
    _works("-J --job-name=NAME", "The name of the job or step.", "SBATCH_JOB_NAME SLURM_JOB_NAME"),
    _works("-L --licenses=LIST", "Licences to hold while it runs: `NAME[:COUNT],...`."),
    _works("--mail-type=EVENTS", "When to send mail, such as `END,FAIL` or `ALL`."),
    _works("--mail-user=ADDRESS", "Where to send mail."),
    _refused("--mcs-label=LABEL", "there are no security categories"),
    _works("--mem=SIZE", "Memory on each node, in MiB or with K, M, G or T. 0 is all.", "*_MEM_PER_NODE"),
    _hint("--mem-bind|mem_bind=TYPE", "Which NUMA node's memory to use.", "*_MEM_BIND"),
    _works("--mem-per-cpu=SIZE", "Memory for each CPU.", "*_MEM_PER_CPU"),
    _works("--mem-per-gpu=SIZE", "Memory for each GPU.", "*_MEM_PER_GPU"),
    _works("--mincpus=N", "The fewest CPUs on each node."),
    _refused("--network=TYPE", "switch plugins take no options from jobs", "*_NETWORK"),
    _works("--nice[=N]", "Lower the job's priority, by 100 if no number is given."),
    _works("-k --no-kill[=off]", "Go on when a node is lost.", "*_NO_KILL"),
    _works("-F --nodefile=FILE", "As `--nodelist`, from a file."),
    _works("-w --nodelist=NODES", "Nodes that must be used: a host list, or a file's path with a `/`."),
    _works("-N --nodes=MIN-MAX", "The number of nodes, or a range.", "SLURM_NNODES SLURM_JOB_NUM_NODES"),
    _works("-n --ntasks=N", "The number of tasks.", "SLURM_NPROCS SLURM_NTASKS"),
    _works("--ntasks-per-core=N", "The most tasks on a core, which has one thread.", "SLURM_NTASKS_PER_CORE"),
    _works("--ntasks-per-gpu=N", "Tasks for each GPU.", "SLURM_NTASKS_PER_GPU"),
    _works("--ntasks-per-node|tasks-per-node=N", "Tasks on each node.", "SLURM_NTASKS_PER_NODE"),
    _hint("--ntasks-per-socket=N", "How to spread tasks over sockets.", "SLURM_NTASKS_PER_SOCKET"),
    _works("-O --overcommit", "Allow more tasks than CPUs.", "*_OVERCOMMIT"),
    _hint("-s --oversubscribe", "Offers to share CPUs. The partition's `oversubscribe` alone decides."),
    _works("-p --partition=NAMES", "It runs in the first of these that has room.", "*_PARTITION"),
    _refused("--power=FLAGS", "power is not managed", "*_POWER"),
    _works("--prefer=LIST", "Features to try first, in place of `--constraint`."),
    _works("--priority=N", "A fixed priority, or `TOP`, from an administrator. 0 holds the job."),
    _works(
        "--profile=TYPES", "`all`, `none`, or any of task, energy, network, filesystem, gpu.", "*_PROFILE"
    ),
    _works("-q --qos=NAME", "The QOS, in place of the association's default.", "*_QOS"),
    _works("-Q --quiet", "Print only errors."),
    _refused("--reboot", "nodes are not rebooted"),
    _works("--reservation=NAME", "Run on this reservation's nodes, and end with it.", "*_RESERVATION"),
    _works(
        "--signal=SIG@SECONDS", "Signal the steps before the time limit; `B:` for the script.", "*_SIGNAL"
    ),
    _works("--sockets-per-node=N", "Only nodes with at least this many sockets."),
    _works("--spread-job", "Spread the tasks evenly over as many nodes as are free.", "*_SPREAD_JOB"),
    _works("--switches=N@WAIT", "The most leaf switches, and how long to wait for that.", "*_REQ_SWITCH"),
    _hint("--thread-spec=N", "Threads to leave to the system. It gets a warning.", "*_THREAD_SPEC"),
    _hint(
        "--threads-per-core=N",
        "How many threads of a core to use. Each thread is a CPU here.",
        "*_THREADS_PER_CORE",
    ),
    _works("-t --time=LIMIT", "The time limit: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S.", "*_TIMELIMIT"),
    _works("--time-min=LIMIT", "The time limit may be lowered as far as this, to start sooner."),
    _works("--tmp=SIZE", "Only nodes with at least this much temporary disk space."),
    _refused("--uid=USER", _OWN_IDENTITY),
    _works("--use-min-nodes", "Take the low end of a range of nodes.", "*_USE_MIN_NODES"),
    _works("-v --verbose", "Show the options that are in effect.", "*_DEBUG"),
    _works("--wckey=KEY", "A key to report usage by. By default the user's own.", "*_WCKEY"),
]

_LAUNCHING = [
    _works("-e --error=PATTERN", "Where standard error goes.", "SBATCH_ERROR SLURM_STDERRMODE"),
    _works(
        "--export=LIST",
        "`ALL`, `NONE`, or the variables to pass on: `[ALL,]NAME[=VALUE],...`.",
        "SBATCH_EXPORT SLURM_EXPORT_ENV SRUN_EXPORT_ENV",
    ),
    _works("-i --input=PATTERN", "Where standard input comes from.", "SBATCH_INPUT SLURM_STDINMODE"),
    _works("--open-mode=MODE", "`append` to output files, or `truncate` them.", "*_OPEN_MODE"),
    _works("-o --output=PATTERN", "Where standard output goes.", "SBATCH_OUTPUT SLURM_STDOUTMODE"),
    _works("--propagate[=LIMITS]", "The resource limits to pass on, such as `NOFILE,STACK`, or `NONE`."),
    _works("--test-only", "Check the job without queueing it."),
]
_ATTENDED = [
    _works("-I --immediate[=SECONDS]", "Give up if resources are not free in time.", "*_IMMEDIATE"),
    _refused("--x11[=WHERE]", "X11 is not forwarded"),
]
_WAIT_ALL_NODES = _works("--wait-all-nodes=0|1", "A job always waits for all its nodes.", "*_WAIT_ALL_NODES")

_SBATCH = [
    _works("-a --array=INDEXES", "A job array, such as `0-99:2,200%10`.", "SBATCH_ARRAY_INX"),
    _refused("--batch=LIST", "the script runs on the job's first node", "SBATCH_BATCH"),
    _works("--export-file=FILE", "The job's variables, separated by NUL, from a file or a descriptor."),
    _works("--get-user-env[=MODE]", "Start from the user's login environment.", "SBATCH_GET_USER_ENV"),
    _works("--ignore-pbs", "Pass over `#PBS` and `#BSUB` lines.", "SBATCH_IGNORE_PBS"),
    _works("--kill-on-invalid-dep=yes|no", "Cancel the job if its dependency can never be met."),
    _works("--no-requeue", "Never run the job again.", "SBATCH_NO_REQUEUE"),
    _works("--parsable", "Print only the job id."),
    _works("--requeue", "Allow the job to be run again.", "SBATCH_REQUEUE"),
    _works("-W --wait", "Wait for the job, and exit as it did.", "SBATCH_WAIT"),
    _works("--wrap=COMMAND", "Run this shell command instead of a script."),
]

_SRUN = [
    _hint("--accel-bind=OPTIONS", "Whether tasks get the devices nearest to their CPUs."),
    _refused("--bcast[=PATH]", _NO_BROADCAST, "SLURM_BCAST"),
    _refused("--bcast-exclude=PATHS", _NO_BROADCAST, "SLURM_BCAST_EXCLUDE"),
    _refused("--compress[=TYPE]", _NO_BROADCAST, "SLURM_COMPRESS"),
    _works(
        "--cpu-bind|cpu_bind=TYPE",
        "`none`, `rank`, `threads`, `cores`, `sockets`, `ldoms`, `map_cpu:LIST` or `mask_cpu:LIST`.",
        "SLURM_CPU_BIND",
    ),
    _works("-X --disable-status", "Pass on the first Ctrl-C, without listing tasks.", "SLURM_DISABLE_STATUS"),
    _works("--epilog=PROGRAM", "Run on this host after the step.", "SLURM_EPILOG"),
    _works("--exact", "Take only the CPUs that the tasks need.", "SLURM_EXACT"),
    _refused("--het-group=LIST", "there are no heterogeneous jobs"),
    _works("--jobid=ID", "Run the step in this job.", "SLURM_JOBID SLURM_JOB_ID"),
    _works("-K --kill-on-bad-exit[=0|1]", "End the step when a task fails.", "SLURM_KILL_BAD_EXIT"),
    _works("-l --label", "Begin each line of output with its task's rank.", "SLURM_LABELIO"),
    _works("--mpi=TYPE", "`none`, `pmi2`, or `list` to show them.", "SLURM_MPI_TYPE"),
    _hint("--msg-timeout=SECONDS", "How long to wait for a daemon."),
    _works("--multi-prog", "The command is a file that gives each rank its program."),
    _refused("-Z --no-allocate", "every step runs in an allocation"),
    _works("--overlap", "Share CPUs with the job's other steps.", "SLURM_OVERLAP"),
    _works("-E --preserve-env", "Leave the job's node and task counts in the tasks' environment."),
    _works(
        "--prolog=PROGRAM", "Run on this host before the step, which its failure prevents.", "SLURM_PROLOG"
    ),
    _works("--pty", "Run task 0 on a terminal."),
    _works("--quit-on-interrupt", "End the step at the first Ctrl-C."),
    _works("-r --relative=N", "Begin at this node of the job, counted from 0."),
    _works("--resv-ports[=N]", "Reserve TCP ports for the step.", "SLURM_RESV_PORTS"),
    _refused("--send-libs[=yes|no]", _NO_BROADCAST, "SLURM_SEND_LIBS"),
    _refused("--slurmd-debug=LEVEL", "nodes' logs stay on the nodes"),
    _works("--task-epilog=PROGRAM", "Run after each task.", "SLURM_TASK_EPILOG"),
    _works("--task-prolog=PROGRAM", "Run before each task.", "SLURM_TASK_PROLOG"),
    _hint("-T --threads=N", "How many nodes to contact at once.", "SLURM_THREADS"),
    _works("-u --unbuffered", "Pass on output without waiting for whole lines.", "SLURM_UNBUFFEREDIO"),
    _works("-W --wait=SECONDS", "End the step this long after its first task exits.", "SLURM_WAIT"),
    _works("--whole", "Take all of the job's CPUs on the step's nodes.", "SLURM_WHOLE"),
]

_SALLOC = [
    _hint("--bell", "Ring the terminal's bell after a long wait.", "SALLOC_BELL"),
    _refused("--get-user-env[=MODE]", "the command inherits salloc's environment"),
    _works("-K --kill-command[=SIGNAL]", "Signal the command when the job is revoked.", "SALLOC_KILL_CMD"),
    _works("--no-bell", "The bell is never rung.", "SALLOC_NO_BELL"),
    _works("--no-shell", "Leave the allocation standing, and run nothing."),
]


def _table(command: str, operands: str, options: list[Option]) -> OptionTable:
    prefixes = _PREFIXES[command]

    def own(option: Option) -> Option:
        names = dict.fromkeys(name.replace("*", prefixes[0]) for name in option.variables)
        return replace(option, variables=tuple(n for n in names if n.startswith(prefixes + _READ_BY_ALL)))

    standard = standard_options(help_short="h", usage_short="" if command == "srun" else "u")
    ordered = sorted(map(own, _COMMON + options + standard), key=lambda option: option.name)
    return OptionTable(command, f"{command} [OPTION...] {operands}", ordered, usage_exit=255)


SBATCH = _table("sbatch", "[SCRIPT [ARGUMENT...]]", [*_SBATCH, *_LAUNCHING, _WAIT_ALL_NODES])
SRUN = _table("srun", "COMMAND [ARGUMENT...]", [*_SRUN, *_LAUNCHING, *_ATTENDED])
SALLOC = _table("salloc", "[COMMAND [ARGUMENT...]]", [*_SALLOC, *_ATTENDED, _WAIT_ALL_NODES])
