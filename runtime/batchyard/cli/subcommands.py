"""The options of `batchyard`, and what each subcommand prints."""

import argparse
import io
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from batchyard.cli.audit import add_audit
from batchyard.cli.errors import LaunchError
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.reports import add_reports
from batchyard.gateway import api_discovery
from batchyard.model.errors import RequestError
from batchyard.rollup.options import add_options as add_rollup_options


def run(arguments: list[str]) -> int:
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(errors="surrogateescape", line_buffering=True)
    os.umask(0o022)  # whatever the caller's is: private things lie in private folders
    try:
        _refuse_homeless_command(arguments)
        options = _parser().parse_args(arguments)
        code: int = options.run(options)
    except (LaunchError, RequestError, OSError) as error:
        print(f"batchyard: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code


def _refuse_homeless_command(arguments: list[str]) -> None:
    if arguments and arguments[0].startswith("s") and arguments[0] != "status":
        from batchyard.gateway.install import COMMAND_NAMES

        if arguments[0] in COMMAND_NAMES:
            raise LaunchError(_no_cluster(api_discovery.find_folder()))


def _no_cluster(folder: str) -> str:
    return f"there is no cluster in {folder}; start one with `batchyard up`"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("batchyard", version("batchyard"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="batchyard",
        description="A Slurm-compatible batch system.",
        epilog="Slurm's commands work here too, such as `batchyard sbatch job.sh` and `batchyard squeue`. "
        "They use the cluster on PATH, or else the default one.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(function: Callable[[argparse.Namespace], int], folder: str | None) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            function.__name__.replace("_", "-"), help=function.__doc__, description=function.__doc__
        )
        subparser.set_defaults(run=function)
        if folder:
            subparser.add_argument(
                "--dir", default=folder, help="the cluster's folder (default: %(default)s)"
            )
        return subparser

    # Only a subcommand that changes nothing may turn to a cluster that is not the user's own.
    own = api_discovery.own_folder()
    starting = add(up, own)
    starting.add_argument(
        "-f",
        "--file",
        type=Path,
        metavar="MANIFEST",
        help="a BatchCluster (default: the one applied before, or this machine as one node)",
    )
    starting.add_argument("-d", "--detach", action="store_true", help="return once it is up")
    add(down, own)
    add(status, api_discovery.find_folder())
    add(env, api_discovery.default_folder())
    asking = add(why, None)
    asking.add_argument("jobs", nargs="+", metavar="ID", help="a job, such as 12 or 12_3")
    asking.add_argument("--dir", help="the cluster's folder (default: that on PATH)")
    add(demo, None)
    rolling = add(rollup, None)
    rolling.add_argument("--dir", help="the cluster's folder, in place of a database")
    add_rollup_options(rolling)
    add_reports(subparsers.add_parser("report", help="Write a report with charts, as one HTML page."))
    replaying = add(simulate, None)
    replaying.add_argument("trace", type=Path, metavar="TRACE", help="an SWF file, perhaps ending in .gz")
    replaying.add_argument(
        "-f", "--file", type=Path, metavar="MANIFEST", help="default: the machine in the trace's header"
    )
    replaying.add_argument(
        "--sched",
        action="append",
        metavar="NAME[:OPTION=VALUE,...]",
        help="a scheduler plugin; repeat it to compare several (default: the manifest's)",
    )
    replaying.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the schedule, as SWF")
    replaying.add_argument("--chart", metavar="FILE", help="write the comparison, as one HTML page")
    moving = add(import_slurm, None)
    moving.add_argument("conf", type=Path, metavar="slurm.conf", help="beside gres.conf and topology.conf")
    moving.add_argument("-i", "--inventory", type=Path, metavar="FILE", help="write an Ansible inventory")
    moving.add_argument(
        "--accounts",
        nargs="?",
        const="",
        metavar="URL",
        help="load accounts, QOS, usage and the next job id from slurmdbd's database into the running "
        "cluster (default URL: BATCHYARD_SLURM_DATABASE)",
    )
    moving.add_argument("--dir", help="with --accounts: the cluster's folder (default: that on PATH)")
    add_audit(subparsers.add_parser("audit", help="Show who cancelled, drained or changed what."))
    saving, restoring = add(backup, None), add(restore, None)
    for subparser in (saving, restoring):
        subparser.add_argument("file", type=Path, metavar="FILE")
        subparser.add_argument(
            "--dir", help="the cluster's folder (default: the URL in BATCHYARD_DATABASE, or as for `up`)"
        )
    restoring.add_argument("--next-job-id", type=int, default=0, metavar="N", help="give out no lower job id")
    return parser


def up(options: argparse.Namespace) -> int:
    """Start a cluster on this machine, or apply a manifest to a running one."""
    from batchyard.cli.components import node_cpus
    from batchyard.cli.launcher import Launcher, load_manifest
    from batchyard.containers.gpus import are_pretended

    text = load_manifest(options.file) if options.file else None
    folder = ClusterFolder(options.dir)
    launcher = Launcher(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not options.detach:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    manifest = launcher.up(text, detach=options.detach)
    if pretended := [each.name for each in manifest.spec.node_sets if are_pretended(each)]:
        print(
            f"batchyard: this machine has no GPU, so jobs on {', '.join(pretended)} get only numbers",
            file=sys.stderr,
        )
    cpus = node_cpus(manifest)
    size = f"{len(cpus)} node{'s' * (len(cpus) != 1)}, {sum(cpus.values())} CPUs"
    if not launcher.child:
        print(f"Cluster {manifest.metadata.name} was already up, and now runs this manifest: {size}.")
        return 0
    where = "" if options.dir == api_discovery.own_folder() else f" --dir {shlex.quote(str(folder.path))}"
    try:
        print(
            f"Cluster {manifest.metadata.name} is up: {size}.\n"
            f'To use it:  eval "$(batchyard env{where})"\n'
            f"To stop it: {f'batchyard down{where}' if options.detach else 'Ctrl-C'}"
        )
        if not options.detach and launcher.child.wait():
            raise LaunchError(
                f"the supervisor has died; run `batchyard up{where}` or `batchyard down{where}`"
            )
    except KeyboardInterrupt:
        return down(options)
    return 0


def down(options: argparse.Namespace) -> int:
    """Stop the cluster. Running jobs are requeued or cancelled; the queue and the history are kept."""
    from batchyard.cli.launcher import Launcher

    folder = ClusterFolder(options.dir)
    print(f"The cluster in {folder.path} {'is' if Launcher(folder).down() else 'was already'} down.")
    return 0


def status(options: argparse.Namespace) -> int:
    """Show the components, nodes and job counts. Fails if the cluster is down."""
    from batchyard.cli.status import show_status

    return show_status(ClusterFolder(options.dir))


def env(options: argparse.Namespace) -> int:
    """Print the shell line that puts sbatch, srun and the rest on PATH."""
    folder = os.path.realpath(options.dir)
    if not api_discovery.is_cluster_folder(folder):
        raise LaunchError(_no_cluster(folder))
    print(f'export PATH={shlex.quote(os.path.join(folder, api_discovery.COMMANDS))}"${{PATH:+:$PATH}}"')
    return 0


def why(options: argparse.Namespace) -> int:
    """Say what a job is waiting for."""
    from batchyard.cli.why import show

    show(options.dir, options.jobs)
    return 0


def demo(options: argparse.Namespace) -> int:
    """Run a few real jobs on a throw-away cluster, and show their results."""
    from batchyard.cli.demo import run_demo

    return run_demo()


def rollup(options: argparse.Namespace) -> int:
    """Sum jobs into hourly, daily and monthly usage: this cluster's, or those of a Slurm site."""
    from batchyard.rollup.__main__ import run

    if options.dir or not (options.database or os.environ.get("BATCHYARD_DATABASE")):
        folder = ClusterFolder(options.dir or api_discovery.find_folder())
        if options.dir or folder.founded:
            folder.refuse_tampering()
            if not folder.database.exists():
                raise LaunchError(_no_cluster(str(folder.path)))
            options.database = folder.database_url
    options.run = None
    return run(options)


def simulate(options: argparse.Namespace) -> int:
    """Replay a trace of jobs on virtual time, and compare scheduling policies."""
    from batchyard.cli import simulate

    simulate.run(options)
    return 0


def import_slurm(options: argparse.Namespace) -> int:
    """Print a Slurm site's configuration as a manifest, and list what could not be carried over."""
    from batchyard.cli import import_slurm

    import_slurm.run(options)
    return 0


def backup(options: argparse.Namespace) -> int:
    """Copy the queue, the history and usage to a private file. The cluster may be running."""
    from batchyard.cli import backups

    backups.back_up(_store(options), options.file)
    return 0


def restore(options: argparse.Namespace) -> int:
    """Replace a stopped cluster's queue, history and usage with a backup's."""
    from batchyard.cli import backups

    next_job_id = backups.restore(_store(options), options.file, options.next_job_id)
    print(
        f"Restored. Queued jobs are held, since they may have run already. The next job id is {next_job_id}."
    )
    return 0


def _store(options: argparse.Namespace) -> ClusterFolder | str:
    url = "" if options.dir else os.environ.get("BATCHYARD_DATABASE")
    return url or ClusterFolder(options.dir or api_discovery.own_folder())
