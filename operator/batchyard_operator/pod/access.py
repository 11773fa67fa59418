"""Sets up the image's own sshd and SSSD. The pod's files are Batchyard's, so each is written whole."""

import logging
import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

from batchyard.containers import door_rules
from batchyard.containers.guest_books import publish_lines
from batchyard.model.kubernetes import DAEMON_USER, Kubernetes
from batchyard_operator.pod import layout

log = logging.getLogger(__name__)
SSHD = "/usr/sbin/sshd"
SSSD = "/usr/sbin/sssd"
SSHD_SETTINGS = layout.PRIVATE / "sshd_config"
_HOST_KEY = layout.PRIVATE / "host_key"
_DECLARED_KEYS = Path("/etc/ssh/declared_keys")


def check_image(options: Namespace) -> None:
    """A login pod would be of no use without a program that it is asked for. Any other does without."""
    for flag, program in ("sshd", SSHD), ("sssd", SSSD):
        if getattr(options, flag) and not os.access(program, os.X_OK):
            log.error("this pod's image has no %s", program)
            if options.role == "login":
                sys.exit(1)
            setattr(options, flag, False)


def _copy_private(source: Path, target: Path) -> None:
    """Both programs refuse a secret that a group can read, as a template's fsGroup would have it."""
    target.touch(0o600)
    target.chmod(0o600)
    shutil.copyfile(source, target)


def prepare_sssd() -> None:
    Path("/etc/sssd").mkdir(exist_ok=True)
    for path in layout.SSSD_FILES.glob("[!.]*"):
        _copy_private(path, Path("/etc/sssd", path.name))


def prepare_sshd(options: Namespace) -> None:
    for folder in "/run/sshd", "/etc/ssh", "/etc/pam.d":
        os.makedirs(folder, exist_ok=True)
    _copy_private(layout.HOST_KEY, _HOST_KEY)
    publish_lines(SSHD_SETTINGS, _sshd_settings(directory=options.sssd))
    publish_lines(Path("/etc/pam.d/sshd"), _pam_stack(directory=options.sssd, node=options.role == "node"))
    if options.role == "node":
        door_rules.PROFILE.write_text(door_rules.profile_script(str(layout.SPOOL)))
    if layout.KNOWN_HOSTS.exists():
        Path("/etc/ssh/ssh_known_hosts").unlink(missing_ok=True)
        Path("/etc/ssh/ssh_known_hosts").symlink_to(layout.KNOWN_HOSTS)


def _sshd_settings(*, directory: bool) -> list[str]:
    from_directory = [
        "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys",
        f"AuthorizedKeysCommandUser {DAEMON_USER.name}",
    ]
    return [
        # For each setting the first value counts, so a template can mount its own here.
        "Include /etc/ssh/batchyard.d/*.conf",
        f"Port {layout.SSH_PORT}",
        f"HostKey {_HOST_KEY}",
        "PidFile none",
        "UsePAM yes",
        "PermitRootLogin no",
        "KbdInteractiveAuthentication no",
        f"PasswordAuthentication {'yes' if directory else 'no'}",
        f"AuthorizedKeysFile {_DECLARED_KEYS}/%u .ssh/authorized_keys",
        *(from_directory if directory else ()),
        "AcceptEnv LANG LC_*",
        "ClientAliveInterval 60",
        "Subsystem sftp internal-sftp",
    ]


def _pam_stack(*, directory: bool, node: bool) -> list[str]:
    def door(stack: str) -> list[str]:
        return door_rules.rules(stack, str(layout.PYTHON), str(layout.SPOOL), []) if node else []

    from_directory = [
        "auth sufficient pam_sss.so",
        "account sufficient pam_localuser.so",
        "account required pam_sss.so",
    ]
    return [
        *door("account"),
        *(from_directory if directory else ()),
        "auth required pam_deny.so",
        "account required pam_permit.so",
        "session optional pam_mkhomedir.so silent umask=077",
        *door("session"),
        "session required pam_permit.so",
    ]


def declare_keys(settings: Kubernetes) -> None:
    wanted = {user.name: user.ssh_keys for user in settings.users if user.ssh_keys}
    _DECLARED_KEYS.mkdir(parents=True, exist_ok=True)
    for path in _DECLARED_KEYS.iterdir():
        if path.name not in wanted:
            path.unlink()
    for name, keys in wanted.items():
        publish_lines(_DECLARED_KEYS / name, map(str.strip, keys))
