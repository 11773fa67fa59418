"""The options in effect: directives, then variables, then the command line, each overriding the last."""

import re
from collections.abc import Callable, Iterable
from typing import Any, cast

from batchyard.model.errors import RequestError
from batchyard.model.limits import MAX_HOSTS, MAX_TASKS
from batchyard.model.profile import Profiling
from batchyard.model.units import parse_minutes
from batchyard.slurm.errors import error_text
from batchyard.slurm.options import OptionTable, check_clusters
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import hardware_values, values
from batchyard.slurm.submit.values import NotNumeric, Unsupported
from batchyard.slurm.times import parse_time

MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_ALTERNATIVES = (
    MEMORY_OPTIONS,
    ("cpus-per-task", "cpus-per-gpu"),
    ("nodelist", "nodefile"),
)
_RIVALS = {name: set(group) - {name} for group in _ALTERNATIVES for name in group}
_FROM_OTHERS = ("user", "mcs")


def _one_of(*choices: str, why: str = "") -> Callable[[str], str]:
    def read(value: str) -> str:
        if value.lower() not in choices:
            raise Unsupported(why) if why else ValueError(value)
        return value.lower()

    return read


def _exclusive(value: str) -> bool:
    return value.lower() in ("", "exclusive", *_FROM_OTHERS) or values.yes_or_no(value)


def _partition(value: str) -> str:
    return values.text(value.strip(","))


def _account(value: str) -> str:
    if value.startswith("<") and value.endswith(">"):
        raise Unsupported("it is a placeholder; put the account's name there")
    return values.text(value)


def _login_mode(value: str) -> bool:
    if not re.fullmatch(r"[0-9]*[SL]?", value, re.IGNORECASE):
        raise ValueError(value)
    return True


def _append(value: str) -> bool:
    return ("t", "a").index(value[:1].lower()) == 1


_READERS: dict[str, Callable[[str], object]] = {
    # These may be long, or hold any bytes.
    **dict.fromkeys(("wrap", "export", "export-file", "nodelist", "exclude", "dependency", "array"), str),
    **dict.fromkeys(MEMORY_OPTIONS, values.mebibytes),
    **dict.fromkeys(("cpus-per-task", "cpus-per-gpu", "jobid"), values.positive),
    **dict.fromkeys((f"ntasks-per-{unit}" for unit in ("node", "core", "socket", "gpu")), values.positive),
    **dict.fromkeys(("mincpus", "wait-all-nodes"), values.number),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"), hardware_values.gpus),
    **dict.fromkeys(("sockets-per-node", "cores-per-socket"), hardware_values.at_least),
    **dict.fromkeys(("time", "time-min"), parse_minutes),
    **dict.fromkeys(("core-spec", "thread-spec"), lambda value: values.number(value or "0")),
    "account": _account,
    "acctg-freq": values.sampling_intervals,
    "cpu-bind": values.cpu_binding,
    "distribution": values.distribution,
    "exclusive": _exclusive,
    "get-user-env": _login_mode,
    "extra-node-info": hardware_values.node_shape,
    "gpu-bind": hardware_values.gpu_binding,
    "gres": hardware_values.gres,
    "hint": _one_of("compute_bound", "memory_bound", "multithread", "nomultithread"),
    "immediate": lambda value: values.number(value or "1"),
    "kill-command": lambda value: values.signal_number(value or "TERM"),
    "kill-on-bad-exit": lambda value: values.number(value or "1") > 0,
    "kill-on-invalid-dep": values.yes_or_no,
    "mail-type": values.mail_events,
    "mpi": _one_of("none", "pmi2", "list", why="the types are none and pmi2"),
    "nice": values.nice,
    "priority": values.priority,
    "no-kill": lambda value: value.lower() not in ("off", "no", "0"),
    "nodes": values.node_range,
    "ntasks": lambda value: values.number(value, 1, MAX_TASKS),
    "open-mode": _append,
    "partition": _partition,
    "profile": values.profile_sources,
    "relative": lambda value: values.number(value, 0, MAX_HOSTS),
    "resv-ports": lambda value: values.number(value, 0, 65535) if value else None,
    "signal": values.early_signal,
    "switches": hardware_values.switches,
    "threads-per-core": hardware_values.threads,
    "tmp": values.mebibytes,
    "wait": lambda value: values.number(value or "0"),
}


class Settings(dict[str, Any]):
    """Values by option name, as their readers return them."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.spellings: dict[str, str] = {}
        self.inherited: set[str] = set()
        """The options that a variable set."""
        self.verbosity = 0

    async def complete(self, table: OptionTable, command_line: Iterable[tuple[str, str]]) -> None:
        """Adds the variables and the command line to any directives."""
        self.add(table.from_environment(self.session.environment), inherited=True)
        self.add(command_line)
        if self.distribution.layout == "plane" and not self.distribution.plane_size:
            size = self.session.environment.get("SLURM_DIST_PLANESIZE")
            if not size:
                problem = "Invalid plane size or size not specified"
                raise self.error(problem, "Invalid --distribution specification", exit_code=255)
            self.add([("distribution", f"plane={size}")])
        host_file = self.session.environment.get("SLURM_HOSTFILE")
        if host_file and self.keys().isdisjoint(("nodelist", "nodefile")):
            self.add([("nodefile", host_file), ("distribution", "arbitrary")])
        if self.get("clusters"):
            await check_clusters(self.session, self["clusters"])
        for name in filter(self.get, ("core-spec", "thread-spec")):  # Slurm too ignores these by default
            await self.remark(f"Warning: --{name} has no effect, since no cores are set aside for the system")
        if (mode := self.spellings.get("exclusive", "").lower()) in _FROM_OTHERS and "jobid" not in self:
            await self.remark(f"Warning: --exclusive={mode} takes whole nodes, as --exclusive does")
        if self.verbosity and "quiet" in self:
            raise self.error("don't specify both --verbose (-v) and --quiet (-Q)")
        if self.verbosity:
            lines = [f"{name:<20}: {value or 'set'}" for name, value in sorted(self.spellings.items())]
            for line in ("defined options", *lines, "end of defined options"):
                await self.remark(line)

    def add(self, found: Iterable[tuple[str, str]], *, inherited: bool = False) -> None:
        layer: set[str] = set()
        for name, spelling in found:
            value = self._read(name, spelling)
            if name == "mail-type":
                value = tuple(dict.fromkeys(self.get(name, ()) + value))
            elif name in ("requeue", "no-requeue"):
                name, value = "requeue", name == "requeue"
            elif name in ("container-mount-home", "no-container-mount-home"):
                name, value = "container-mount-home", name == "container-mount-home"
            elif name == "container-mounts" and name in layer:
                value = f"{self[name]},{value}"
            elif name == "verbose":
                self.verbosity += 1
            layer.add(name)
            for rival in _RIVALS.get(name, set()) - layer:
                self.drop(rival)
            self.pop(name, None)  # the order of the keys tells which of two options came later
            self[name], self.spellings[name] = value, spelling
        self.inherited = self.inherited | layer if inherited else self.inherited - layer

    @property
    def distribution(self) -> values.Distribution:
        return cast(values.Distribution, self.get("distribution", values.Distribution()))

    @property
    def profiling(self) -> Profiling | None:
        if "profile" in self or "acctg-freq" in self:
            return Profiling(self.get("profile"), self.get("acctg-freq", ()))
        return None

    def drop(self, name: str) -> None:
        self.pop(name, None)
        self.spellings.pop(name, None)

    def error(self, *lines: str, exit_code: int = 1) -> CommandError:
        return CommandError("\n".join(f"{self.session.command}: error: {line}" for line in lines), exit_code)

    async def remark(self, line: str) -> None:
        if "quiet" not in self:
            await self.session.say(line, f"{self.session.command}: {line}\n", error=True)

    async def read_file(self, path: str | None, limit: int, problem: str) -> bytes:
        try:
            data = await self.session.read_file(path, limit)
        except OSError:
            raise self.error(problem) from None
        if len(data) > limit:
            raise self.error(f"{path or 'Standard input'} is too large: the limit is {limit} bytes")
        return data

    def checked_text(self, what: str, value: str) -> str:
        try:
            return values.text(value)
        except Unsupported as error:
            raise self.error(f"{what} {value[:80]!r} cannot be used: {error}") from None

    def _read(self, name: str, spelling: str) -> Any:
        invalid = f"Invalid --{name} specification"
        try:
            if name in ("begin", "deadline"):
                return parse_time(spelling, self.session.environment)
            return _READERS.get(name, values.text)(spelling)
        except NotNumeric:
            raise self.error(f'Invalid numeric value "{spelling}" for --{name}.') from None
        except Unsupported as error:
            shown = spelling[:80].encode(errors="replace").decode()
            raise self.error(f"--{name}={shown} is not supported: {error}") from None
        except RequestError as error:
            raise self.error(error.detail, error_text(error)) from None
        except ValueError as error:
            if name == "nodes":
                raise self.error(str(error), exit_code=255) from None
            if name == "cpu-bind":
                raise self.error(str(error), invalid) from None
            causes = [str(error)] if name in ("begin", "deadline") else []
            raise self.error(*causes, invalid, exit_code=1 if name == "hint" else 255) from None
