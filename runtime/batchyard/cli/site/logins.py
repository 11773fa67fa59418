"""Keeps users without a job out of this node, having first shown that administrators can still log in."""

import ctypes
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.containers import door_rules

PAM = Path("/etc/pam.d")
_BEGIN, _END = "# BEGIN Batchyard", "# END Batchyard"
_BLOCK = re.compile(rf"^{_BEGIN}\n.*?^{_END}\n", re.MULTILINE | re.DOTALL)
_INCLUDE = re.compile(r"(?:@include|\S+\s+(?:include|substack))\s+(\S+)")
_USERS_VARIABLES = "user_readenv=1"
_STRANGER = "nobody"
_NOWHERE = "/nonexistent"
_CONVERSATION_ERROR = 19


def _modules(line: str, folder: Path) -> Iterator[str]:
    """The line, or those that it includes, without comments."""
    line = line.partition("#")[0].strip()
    if included := _INCLUDE.fullmatch(line):
        for inner in (folder / included[1]).read_text().splitlines():
            yield from _modules(inner, folder)
    elif line:
        yield line


def guarded(text: str, python: str, spool: str, groups: list[str], folder: Path = PAM) -> str:
    """sshd's stack with the door in it.

    The account rules come first, since a `sufficient` module would skip them. The session rules follow
    pam_systemd, which would take the login out of the job again, and precede a pam_env that reads the
    user's own file, since pam_exec would run the door as root with those variables.
    """
    lines = _BLOCK.sub("", text).splitlines()
    modules = [" ".join(_modules(line, folder)) for line in lines]
    place = next((n for n, each in enumerate(modules) if _USERS_VARIABLES in each), len(lines))
    if any("pam_systemd.so" in each for each in modules[place:]):
        raise LaunchError(f"in {folder}/sshd, pam_systemd must come before any {_USERS_VARIABLES}")
    account, session = (
        [_BEGIN, *door_rules.rules(stack, python, spool, groups), _END] for stack in ("account", "session")
    )
    return "\n".join([*account, *lines[:place], *session, *lines[place:], ""])


def _admits(stack: str, user: str, call: str = "pam_acct_mgmt") -> bool:
    """What PAM itself makes of it."""
    pam, handle = ctypes.CDLL("libpam.so.0"), ctypes.c_void_p()
    deaf = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _CONVERSATION_ERROR)
    conversation = (ctypes.c_void_p * 2)(ctypes.cast(deaf, ctypes.c_void_p), None)
    trial = PAM / f"batchyard-trial-{os.getpid()}"
    trial.write_text(stack)
    try:
        if pam.pam_start(trial.name.encode(), os.fsencode(user), conversation, ctypes.byref(handle)):
            return False
        verdict = getattr(pam, call)(handle, 0)
        pam.pam_end(handle, verdict)
        return not verdict
    finally:
        trial.unlink()


def _try_out(text: str, groups: list[str], administrators: set[str]) -> None:
    """As it would be with Batchyard gone."""
    settings = subprocess.run(["/usr/sbin/sshd", "-T"], capture_output=True, text=True)
    if "usepam yes" not in settings.stdout.splitlines():
        raise LaunchError(settings.stderr.strip() or "sshd needs `UsePAM yes`")
    before, after = _BLOCK.sub("", text), guarded(text, _NOWHERE, _NOWHERE, groups)
    session = "\n".join(
        [*door_rules.rules("session", _NOWHERE, _NOWHERE, groups), "session required pam_permit.so\n"]
    )
    for user in sorted(administrators):
        if _admits(before, user) > _admits(after, user) or not _admits(session, user, "pam_open_session"):
            raise LaunchError(
                f"{user} would be locked out: put them in one of batchyard_containers_ssh_groups"
            )
    if _admits(after, _STRANGER):
        raise LaunchError(f"{PAM}/sshd would let {_STRANGER} in without a job")


def _install(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.batchyard")
    if path.exists():
        shutil.copy2(path, draft)  # for its mode and label
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def guard(python: str, spool: str, groups: list[str], user: str, check: bool = False) -> dict[str, bool]:
    """`user` is whom Ansible logs in as, if the inventory says."""
    stack = (PAM / "sshd").resolve()
    present = stack.read_text()
    try:
        wanted = {
            door_rules.PROFILE: door_rules.profile_script(spool),
            stack: guarded(present, python, spool, groups),
        }
    except ValueError as error:
        raise LaunchError(str(error)) from None
    changes = {path: text for path, text in wanted.items() if not path.exists() or path.read_text() != text}
    if changes:
        _try_out(present, groups, {"root", user, os.environ.get("SUDO_USER", "")} - {""})
    for path, text in () if check else changes.items():
        _install(path, text)
    return {"changed": bool(changes)}
