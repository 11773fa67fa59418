"""Booted hosts, and Ansible as a user has it: the collection comes from Batchyard's wheel."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[2]
CACHE = REPOSITORY / ".cache/molecule"
SHORTCUTS = Path(__file__).with_name("shortcuts")
PATIENCE = 120


def build_wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=REPOSITORY, check=True
    )
    (wheel,) = folder.glob("batchyard-*.whl")
    return wheel


def as_version(wheel, version):
    """The same code, as another release."""
    old = wheel.name.split("-")[1]
    copy = wheel.parents[1] / wheel.name.replace(old, version)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(("/METADATA", "/RECORD")):
                content = re.sub(
                    rf"(Version: |batchyard-){old}".encode(), rf"\g<1>{version}".encode(), content
                )
            target.writestr(name.replace(f"batchyard-{old}", f"batchyard-{version}"), content)
    return copy


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.3)
    return result


class Control:
    """The control host of one scenario, inside a rig. Without `shortcuts`, it takes as long as a user's."""

    def __init__(self, folder, scenario, rig, shortcuts=True):
        self.folder, self.scenario, self.shortcuts = folder, scenario, shortcuts
        self.rig, self.state = REPOSITORY / "tests/rigs" / rig, folder / "rig"
        self.wheel = build_wheel(folder / "wheelhouse")
        with zipfile.ZipFile(self.wheel) as wheel:
            wheel.extractall(folder / "installed")
        self.inventory = REPOSITORY / "molecule" / scenario / "inventory/hosts.yml"
        self.variables = {}
        """For every playbook, without their prefix."""
        self.environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(folder / "installed"),
            "LC_ALL": "C.UTF-8",
            "NO_COLOR": "1",
            "ANSIBLE_HOME": str(folder / "ansible"),
            # Each rig has its own /run. In a shared folder, one rig's "host1" would be another's.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": "/run/ansible",
            "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "0",
            "MOLECULE_EPHEMERAL_DIRECTORY": str(folder / "molecule"),
            "MOLECULE_GLOB": "molecule/*/molecule.yml",
        }
        if shortcuts:
            self.environment["PYTHONPATH"] += f":{SHORTCUTS}"
            self.environment["ANSIBLE_CALLBACK_PLUGINS"] = str(SHORTCUTS / "callbacks")

    def up(self, *arguments):
        subprocess.run([self.rig, "up", self.state, *arguments], check=True, env=self.environment)

    def down(self):
        subprocess.run([self.rig, "down", self.state], check=True, env=self.environment)

    def run(self, *command, fails=False, input=""):
        """Its output. With `fails` it must fail, and with None it may."""
        done = subprocess.run(
            [self.rig, "exec", self.state, *command],
            cwd=REPOSITORY,
            env=self.environment,
            input=input,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert fails in (None, bool(done.returncode)), f"{shlex.join(map(str, command))}\n{done.stdout}"
        return done.stdout.strip()

    def join(self, group, host):
        """Changes the inventory for later playbooks."""
        inventory = yaml.safe_load(self.inventory.read_text())
        groups = inventory["all"].setdefault("children", {})
        groups.setdefault(f"batchyard_{group}", {"hosts": {}})["hosts"][host] = None
        self.inventory = self.folder / "hosts.yml"
        self.inventory.write_text(yaml.safe_dump(inventory))

    def molecule(self):
        """Converges, checks that a rerun changes nothing, and verifies. Returns the verbose output."""
        return self.run("env", "ANSIBLE_VERBOSITY=1", "molecule", "test", "--scenario-name", self.scenario)

    def play(self, name, *options, fails=False, **variables):
        playbook = name if isinstance(name, Path) else f"batchyard.cluster.{name}"
        variables = self.variables | variables
        extra = json.dumps({f"batchyard_{key}": value for key, value in variables.items()}, default=str)
        return self.run(
            "ansible-playbook", "-i", self.inventory, playbook, "-e", extra, *options, fails=fails
        )


class Hosts(Control):
    def __init__(self, folder, scenario, shortcuts=True):
        super().__init__(folder, scenario, "systemd-hosts", shortcuts)
        for wheel in (CACHE / "wheels").iterdir():
            if not wheel.name.startswith("batchyard-"):
                (self.wheel.parent / wheel.name).write_bytes(wheel.read_bytes())

    def boot(self, count, *options):
        self.count = count
        if self.shortcuts:
            (CACHE / "code").mkdir(exist_ok=True)
            options += (
                f"--bind={CACHE}/code:/var/cache/python-code",
                f"--bind-ro={SHORTCUTS}/sitecustomize.py:/etc/python3.11/sitecustomize.py",
            )
        self.up(str(count), CACHE / "root", f"--bind-ro={self.wheel.parent}:/wheelhouse", *options)

    def sh(self, host, script, *, user="root", **settings):
        shared = ("-o", "ControlMaster=auto", "-o", "ControlPersist=600", "-o", "ControlPath=/run/ssh-%h")
        if user != "root":
            script = shlex.join(["runuser", "--login", user, "--command", script])
        return self.run("ssh", "-q", *shared, f"host{host}", script, **settings)

    def until(self, host, script, expected):
        seen = [None]

        def matches():
            seen[0] = self.sh(host, script, fails=None)
            return seen[0] == expected

        try:
            until(matches, script)
        except AssertionError:
            assert seen[0] == expected, script

    def link(self, host, state):
        self.run("ip", "link", "set", f"host{host}", state)

    def journals(self):
        script = (
            "journalctl --lines 20 --identifier=batchyard-{dispatcher,gateway,containers,rollup,profiles}"
        )
        hosts = range(1, self.count + 1)
        return "\n".join(self.run("timeout", "10", "ssh", f"host{n}", script, fails=None) for n in hosts)
