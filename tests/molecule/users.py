"""carol is in LDAP on host1. host2 asks it through SSSD, and host3 knows nothing of her."""

from tests import directory

WHILE_PAUSED = """
as() { local name=$1; shift; setpriv --reuid $name --regid $name --clear-groups "$@"; }
cd /tmp
for n in {1..40}; do as carol squeue -u stranger$n &>>hung & done
gateway=$(systemctl show --value -p MainPID batchyard-gateway)
until (($(ls /proc/$gateway/task | wc -l) > 40)); do sleep 0.1; done
as alice srun -w host2 id -un
as alice squeue -h -u alice -t pending
as carol srun -w host3 id -un
"""
"""More hung look-ups than a pool would have threads, and then other commands."""


def set_up(hosts):
    key = hosts.sh(2, "cat ~root/.ssh/authorized_keys")
    hosts.sh(
        1, "cat >/run/slapd.sh && systemd-run -qu ldap bash /run/slapd.sh", input=directory.server_script(key)
    )
    hosts.until(1, "ss -Hltn sport 389 | grep -c 0.0.0.0", "1")
    settings = "umask 077; cat >/etc/sssd/sssd.conf; systemctl start sssd"
    hosts.sh(2, settings, input=directory.sssd_settings("host1"))
    hosts.sh(3, "sed -i /pam_sss/s/^/#/ /etc/pam.d/common-account")
    for host in 2, 3:  # as a shared file system would have it
        hosts.sh(
            host,
            f"""install -d -m 770 -g {directory.PROJECT_GID} /srv/project
            for home in carol:{directory.UID} alice:2001; do
                mkdir -p /home/${{home%:*}} && cp -r ~root/.ssh /home/${{home%:*}}
                chown -R ${{home#*:}} /home/${{home%:*}}
            done""",
        )


def ssh(hosts, user, host, script, **settings):
    """A login of its own, through PAM."""
    return hosts.run("ssh", f"{user}@host{host}", script, **settings)
