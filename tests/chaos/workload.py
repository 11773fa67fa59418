"""The users of a chaos run, who note what they were told and what they expect."""

import itertools
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from batchyard.gateway.calls import OUTCOME_UNKNOWN
from tests.harness import ALICE, BOB, eventually

RESIDENTS = 3
_ARRAY = 25
_ANY_END = ("COMPLETED", "FAILED")
"""A step may fail with its node, and its script then exits with 1."""


@dataclass
class Acknowledged:
    id: int
    tasks: int
    outcomes: tuple[str, ...]
    may_run: bool


class Users:
    def __init__(self, site):
        self.site = site
        self.acknowledged: dict[str, Acknowledged] = {}
        """By name. Each try at a submission has its own."""
        self.doubtful, self.refusals = set(), []
        self._numbers = itertools.count()
        shutil.copy(Path(__file__).with_name("job.sh"), site.work)
        (site.work / "trace").touch()
        (site.work / "trace").chmod(0o666)

    def submit(self, chance, options, script, outcomes=("COMPLETED",), tasks=1, uid=None, may_run=True):
        uid = chance.choice((0, ALICE, BOB)) if uid is None else uid

        def try_once():
            name = f"{script.split()[0]}-{next(self._numbers)}"
            words = f"--parsable -J{name} -o/dev/null {options} job.sh {script}".split()
            result = self.site.run("sbatch", *words, uid=uid)
            if result.returncode:
                self.refusals.append(result.stderr.strip())
                if OUTCOME_UNKNOWN in result.stderr:
                    self.doubtful.add(name)
                return None
            self.acknowledged[name] = Acknowledged(int(result.stdout), tasks, outcomes, may_run)
            return int(result.stdout)

        return eventually(try_once, 300, 0.5)

    def insist(self, *command):
        eventually(lambda: not self.site.run(*command).returncode, 300, 0.5)

    def settle_residents(self, chance):
        """They write until the end, each on its own node, so a second attempt would show beside the first."""
        for _ in range(RESIDENTS):
            self.submit(chance, "-pspare --mem=9000", "resident")

    def plain(self, chance):
        self.submit(chance, "", "exit 0")

    def failing(self, chance):
        self.submit(chance, "", f"exit {chance.randint(1, 100)}", ("FAILED",))

    def long(self, chance):
        self.submit(chance, "", f"work {chance.randint(2, 16)}")

    def array(self, chance):
        self.submit(chance, f"--array=1-{_ARRAY}{chance.choice(('', '%4'))}", "array", _ANY_END, _ARRAY)

    def multi_node(self, chance):
        nodes = chance.randint(2, 3)
        self.submit(chance, f"-N{nodes} -n{nodes}", f"steps 1 {chance.randint(0, 8)}", _ANY_END)

    def steps(self, chance):
        self.submit(chance, "-n2", "steps 3 0", _ANY_END)

    def cancelled(self, chance):
        job = self.submit(chance, "", "forever", ("CANCELLED",))
        time.sleep(chance.uniform(0, 0.3))
        self.insist("scancel", job)

    def dependent(self, chance):
        code = chance.randint(0, 1)
        first = self.submit(chance, "", f"exit {code}", (_ANY_END[code],))
        options = f"-dafterok:{first} --kill-on-invalid-dep=yes"
        self.submit(chance, options, "exit 0", ("CANCELLED" if code else "COMPLETED",), may_run=not code)

    def requeued(self, chance):
        self.submit(chance, "", "requeue")

    def suspended(self, chance):
        self.submit(chance, "", "suspend", uid=0)

    def preempted(self, chance):
        node = f"-wn{chance.randint(1, 4)}"
        victim = self.submit(chance, f"-pspare {node}", "victim")
        self.submit(chance, f"-purgent {node} --exclusive -dafter:{victim}", "exit 0")


_KINDS = {
    # How often each is chosen, and how many jobs it makes.
    Users.plain: (12, 1),
    Users.failing: (6, 1),
    Users.long: (8, 1),
    Users.array: (6, _ARRAY),
    Users.multi_node: (6, 1),
    Users.steps: (4, 1),
    Users.cancelled: (6, 1),
    Users.dependent: (4, 2),
    Users.requeued: (3, 1),
    Users.suspended: (3, 1),
    Users.preempted: (1, 2),
}


def choose(chance, jobs):
    """Actions that make exactly this many jobs, with every kind among them if there is room."""
    chosen, kinds = [], list(_KINDS)
    drawn = (chance.choices(kinds, [weight for weight, _ in _KINDS.values()])[0] for _ in itertools.count())
    for kind in itertools.chain(kinds, drawn):
        if _KINDS[kind][1] <= jobs:
            chosen.append(kind)
            jobs -= _KINDS[kind][1]
        if not jobs:
            break
    return chance.sample(chosen, len(chosen))
