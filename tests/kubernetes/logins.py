"""ssh from outside a cluster, and an LDAP server in a pod."""

import shlex
from base64 import b64decode

from tests import directory
from tests.kubernetes.images import IMAGE
from tests.kubernetes.rig import SMALL, until


def public_key(rig):
    """Of the one key that every user has."""
    return rig.sh("cd; [[ -e id ]] || ssh-keygen -qt ed25519 -N '' -f id; cat id.pub")


def add_directory(namespace):
    """Returns the name of the Secret that leads SSSD to it."""
    command = ["bash", "-c", directory.server_script(public_key(namespace.rig))]
    container = SMALL | {
        "name": "ldap",
        "image": IMAGE,
        "command": command,
        "securityContext": {"runAsUser": 0},
    }
    pod = {
        "metadata": {"name": "ldap"},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0},
    }
    namespace.create("pods", pod)
    address = until(lambda: namespace.get("pods", "ldap")["status"].get("podIP"))
    files = {"sssd.conf": directory.sssd_settings(address)}
    namespace.create("secrets", {"metadata": {"name": "directory"}, "stringData": files})
    return "directory"


class Client:
    """It trusts only the host key that the cluster's Secret had when it was made."""

    def __init__(self, cluster):
        self.rig, space = cluster.namespace.rig, cluster.namespace
        self.address = space.get("services", f"{cluster.name}-ssh")["spec"]["clusterIP"]
        key = b64decode(space.get("secrets", f"{cluster.name}-ssh")["data"]["login.pub"]).decode()
        (self.rig.folder / "known_hosts").write_text(f"{self.address} {key}")
        (self.rig.folder / "password").write_text(f"#!/bin/sh\necho {directory.PASSWORD}\n")
        (self.rig.folder / "password").chmod(0o700)

    def __call__(self, user, line, by="publickey"):
        """What it prints, errors too. The key's agent is forwarded, for going on to a node."""
        options = "-A -F none -o StrictHostKeyChecking=yes -o UserKnownHostsFile=$HOME/known_hosts"
        options += f" -o PreferredAuthentications={by} -o NumberOfPasswordPrompts=1 -o ConnectTimeout=10"
        return self.rig.run(
            f"""eval $(ssh-agent) >/dev/null; trap 'kill $SSH_AGENT_PID' EXIT; ssh-add -q ~/id
            export SSH_ASKPASS=~/password SSH_ASKPASS_REQUIRE=force
            ssh {options} {user}@{self.address} {shlex.quote(line)} 2>&1"""
        ).stdout.strip()
