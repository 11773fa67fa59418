"""A three-host site through its life. The tests run in order, each from where the last one left it.

host1 has PostgreSQL, the dispatcher and the rollup daemon. host2 and host3 are nodes, and host2 is also a
login host, with the profile merger.
"""

import re

import pytest
import yaml

from tests import directory
from tests.images.building import APPTAINER
from tests.molecule import users
from tests.molecule.hosts import REPOSITORY, Hosts, as_version, until

pytestmark = [pytest.mark.molecule, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def hosts(start):
    hosts = start(Hosts, "site")
    hosts.variables["manifest_submit_policy"] = REPOSITORY / "molecule/site/site_policy.py"
    hosts.environment["SITE_APPTAINER"] = "/usr/local/apptainer/bin/apptainer"
    hosts.boot(3, f"--bind-ro={APPTAINER.parents[1]}:/usr/local/apptainer")
    for host in 1, 2, 3:
        hosts.sh(host, "useradd --create-home --uid 2001 --shell /bin/bash alice")
    return hosts


def manifest(hosts, nodes="host[2-3]", **spec):
    document = yaml.safe_load((REPOSITORY / "molecule/site/inventory/cluster.yaml").read_text())
    document["spec"]["nodeSets"][0]["hosts"] = nodes
    document["spec"] |= spec
    (path := hosts.folder / "cluster.yaml").write_text(yaml.safe_dump(document))
    return path


def submit(hosts, options, script):
    return hosts.sh(2, f"sbatch --parsable {options}", user="alice", input=f"#!/bin/bash\n{script}\n")


def await_state(hosts, job, state):
    hosts.until(1, f"sacct -nXP -o State -j {job}", state)


class Ticker:
    """A job that notes the time on its host until it is told to stop, and then runs a step."""

    SCRIPT = """until [[ -e stop.$SLURM_JOB_ID ]]; do
        echo $EPOCHREALTIME >>ticks.$SLURM_JOB_ID; sleep 0.2; done
        srun true"""

    def __init__(self, hosts, options):
        self.hosts, self.id = hosts, submit(hosts, options, self.SCRIPT)
        await_state(hosts, self.id, "RUNNING")
        self.host = int(hosts.sh(1, f"squeue -ho %N -j {self.id}")[-1])
        hosts.until(self.host, f"ls ~alice | grep -x ticks.{self.id}", f"ticks.{self.id}")

    def ticks(self, host):
        return [float(line) for line in self.hosts.sh(host, f"cat ~alice/ticks.{self.id}").split()]

    def finish(self):
        """The states of all its attempts."""
        self.hosts.sh(self.host, f"touch ~alice/stop.{self.id}")
        self.hosts.until(1, f"squeue -ho %i | grep -cx {self.id}", "0")
        return self.hosts.sh(1, f"sacct -nXPD -o State -j {self.id}").split()


def keys(hosts):
    return {
        line
        for host in (1, 2, 3)
        for line in hosts.sh(host, "sha256sum /var/lib/batchyard/tls/*/tls.key").splitlines()
    }


def releases(hosts, host):
    return [name.split("-")[0] for name in hosts.sh(host, "ls /opt/batchyard/releases").split()]


def test_a_bad_manifest_or_check_mode_changes_no_host(hosts):
    output = hosts.play("site", fails=True, manifest_file=manifest(hosts, timeout={}))
    assert "unknown field `timeout`" in output
    assert not re.search("changed=[1-9]", output)
    assert re.search(r"host3 .* changed=[1-9]", hosts.play("site", "--check"))
    for host in 1, 2, 3:
        assert (
            hosts.sh(
                host,
                "ls -d /etc/batchyard* /opt/* /var/lib/batchyard 2>/dev/null; grep batchyard /etc/passwd",
                fails=None,
            )
            == ""
        )


def test_the_site_converges_is_idempotent_and_verifies(hosts):
    hosts.log = hosts.molecule()
    assert "A job ran on host[2-3]." in hosts.log
    assert "changed=0" in hosts.play("site", "--check", "--limit=host1")


def test_secrets_are_with_their_daemons_only(hosts):
    password = hosts.sh(1, "cat /etc/batchyard-postgres.password")
    assert password not in hosts.log
    assert "PRIVATE KEY" not in hosts.log
    public = "journalctl -o export; cat /var/log/postgresql/* /proc/*/cmdline /etc/systemd/system/batchyard*"
    assert hosts.sh(1, f"({public}) 2>&1 | grep -acFf /etc/batchyard-postgres.password", fails=True) == "0"
    search = "grep -rls -e 'PRIVATE KEY' -e postgresql: /var/lib/batchyard /etc/batchyard*"
    search += " | sort | xargs -r dirname"
    readable = {
        user: hosts.sh(1, f'runuser -u {user} -- sh -c "{search}"')
        .replace("/var/lib/batchyard/tls/", "")
        .split()
        for user in ("alice", "batchyard", "batchyard-gateway")
    }
    assert readable == {
        "alice": [],
        "batchyard": ["authority/present", "dispatcher"],
        "batchyard-gateway": ["gateway"],
    }
    for host, daemons in (1, []), (3, ["containers"]):
        assert (
            hosts.sh(host, r"ps -u root -o args | grep -oP -- '-m batchyard\.\K\w+(?= )'; :").split()
            == daemons
        )


def test_hardware_comes_from_facts_unless_stated(hosts):
    total = int(hosts.sh(3, "free -m").split()[7])
    cpus, memory = map(int, hosts.sh(1, "sinfo -hN -n host3 -o '%c %m'").split())
    assert cpus == 4
    assert 0.95 * total - 257 < memory <= 0.95 * total


def test_an_ordinary_users_two_node_job_runs_under_their_uid(hosts):
    job = submit(hosts, "-N2 -o out", "srun sh -c 'echo $(hostname) $(id -u)' | sort")
    await_state(hosts, job, "COMPLETED")
    assert hosts.sh(2, "cat ~alice/out") == "host2 2001\nhost3 2001"


def test_a_jobs_profile_is_merged_and_its_usage_reported(hosts):
    job = submit(hosts, "-w host3 --profile=task --acctg-freq=task=1", "sleep 1.5")
    hosts.until(2, f"ls /var/lib/batchyard/profiles/alice | grep -x job_{job}.h5", f"job_{job}.h5")
    assert "COMPLETED" in hosts.sh(2, f"seff {job}", user="alice")
    assert "alice" in hosts.sh(2, "sreport -t seconds user top start=today end=tomorrow", user="alice")


def test_a_memory_limit_gives_out_of_memory(hosts):
    assert (
        "cgroup"
        in hosts.sh(3, "journalctl -t batchyard-containers --grep containers:").split("passed over")[0]
    )
    await_state(hosts, submit(hosts, "--mem=50M", "python3 -c 'b\"x\" * (500 << 20)'"), "OUT_OF_MEMORY")


def test_nothing_of_the_unit_leaks_into_a_job(hosts):
    probe = """grep -E '^(NoNewPrivs|Seccomp|CapBnd|CapAmb|SigIgn|Umask):' /proc/self/status
        cat /proc/self/oom_score_adj; readlink /proc/self/ns/mnt; ulimit -n
        env | grep -cE '^(INVOCATION_ID|NOTIFY_SOCKET|WATCHDOG|JOURNAL|SYSTEMD)'; :"""
    job = submit(hosts, "-w host2 -o out --export=NONE", probe)
    await_state(hosts, job, "COMPLETED")
    assert hosts.sh(2, "cat ~alice/out") == hosts.sh(2, probe, user="alice")


def test_a_hosts_groups_bound_whom_it_speaks_for(hosts):
    assert "permission denied" in hosts.sh(
        2, "scontrol update nodename=host3 state=drain reason=x", fails=True
    )
    assert "permission denied" in hosts.sh(3, "sbatch --wrap true", user="alice", fails=True)


def test_a_job_with_an_image_goes_to_the_node_that_was_given_apptainer(hosts):
    hosts.sh(3, "mkdir /var/tmp/image")
    line = "srun --container-image=/var/tmp/image --container-mounts=/usr,/bin,/lib,/lib64"
    inside = hosts.sh(2, f"{line} sh -c 'id -u; test -e /boot || srun --overlap hostname'", user="alice")
    assert inside.split() == ["2001", "host3"]


def test_a_nodes_health_check_drains_it_by_failing_or_by_scontrol(hosts):
    def check(script):
        hosts.sh(
            3, "cat >/check.new; chmod +x /check.new; mv /check.new /check", input=f"#!/bin/sh\n{script}\n"
        )

    hosts.sh(2, "ln -s /bin/true /check")
    check("echo no GPU; exit 1")
    section = "healthCheck: {program: /check, intervalSeconds: 0.5}"
    path, reasons = "/var/lib/batchyard/cluster.yaml", "sinfo -hN -t drain -o '%N %E'"
    hosts.sh(1, f"sed -i.kept 's|^spec:|&\\n  {section}|' {path} && scontrol reconfigure")
    hosts.until(1, reasons, "host3 no GPU")
    check("scontrol update NodeName=host3 State=DRAIN Reason='NHC: disk'")
    hosts.until(1, reasons, "host3 NHC: disk")
    check("scontrol update NodeName=host3 State=RESUME")
    hosts.until(1, reasons, "")
    hosts.sh(1, f"mv {path}.kept {path} && scontrol reconfigure")


def test_the_sites_policy_holds_and_the_trail_names_the_user_and_host(hosts):
    assert "not here, {{ whoever }}" in hosts.sh(
        2, "sbatch -J forbidden --wrap true", user="alice", fails=True
    )
    job = hosts.sh(2, "sbatch --parsable --hold --wrap true", user="alice")
    hosts.sh(2, f"scancel {job}", user="alice")
    assert hosts.sh(1, f"batchyard audit --job {job}").split()[-4:] == [
        "alice",
        "host2",
        "cancel",
        f"jobs={job}",
    ]


def test_a_directory_user_logs_in_and_has_her_groups_on_a_node_that_does_not_know_her(hosts):
    users.set_up(hosts)
    assert users.ssh(hosts, "carol", 2, "id") == directory.ID
    hosts.sh(3, "id carol", fails=True)
    script = "id >/srv/project/note; echo ~carol $(squeue -ho %u -u carol) >>/srv/project/note"
    users.ssh(hosts, "carol", 2, f"sbatch --wait -w host3 --wrap '{script}'")
    note = hosts.sh(3, "cat /srv/project/note").splitlines()
    assert note == [directory.ID.replace("project", "gid6001"), "/home/carol carol"]
    assert "denied" in users.ssh(hosts, "alice", 2, "srun -w host3 touch /srv/project/other", fails=True)


def test_with_the_directory_paused_only_commands_that_need_it_wait(hosts):
    hosts.sh(1, "systemctl kill -s STOP ldap")
    try:
        assert hosts.sh(2, users.WHILE_PAUSED).split() == ["alice", "carol"]
        assert hosts.sh(2, "cat /tmp/hung") == ""
    finally:
        hosts.sh(1, "systemctl kill -s CONT ldap")
    hosts.until(2, "grep -c 'Invalid user' /tmp/hung", "40")
    hosts.sh(2, "systemctl stop sssd")


def test_ssh_to_a_node_needs_a_job_there_and_ends_with_it(hosts):
    assert "you have no running job on this node" in users.ssh(hosts, "alice", 3, "true", fails=True)
    job = Ticker(hosts, "-w host3 --mem=200M")
    script = "setsid sleep 6001 &>/dev/null & bash -lc 'echo $SLURM_JOB_ID $XDG_SESSION_ID'"
    inside, session = users.ssh(hosts, "alice", 3, script).split()
    assert inside == job.id
    groups = hosts.sh(3, "systemctl daemon-reload; cat /proc/$(pgrep -xf 'sleep 6001')/cgroup")
    assert re.search(rf":memory:.*/job_{job.id}\.0/", groups)
    assert f"session-{session}" not in groups
    assert f"{job.id}.extern host3" in hosts.sh(1, "squeue -hs -o '%i %N'")
    users.ssh(hosts, "carol", 3, "true", fails=True)
    assert job.finish() == ["COMPLETED"]
    hosts.sh(3, "pgrep -xf 'sleep 6001'", fails=True)
    assert hosts.sh(1, f"sacct -nP -o State -j {job.id}.extern") == "COMPLETED"


def test_administrators_log_in_to_a_node_whose_service_is_down(hosts):
    hosts.sh(3, "systemctl stop batchyard-containers")
    assert "container service does not answer" in users.ssh(hosts, "alice", 3, "true", fails=True)
    guard = "/opt/batchyard/current/bin/python -m batchyard.cli.site logins.guard"
    asked = '{"python": "/p", "spool": "/s", "groups": ["wheel"], "user": "alice"}'
    assert "alice would be locked out" in hosts.sh(3, guard, input=asked, fails=True)
    hosts.sh(3, "usermod -G sudo alice && mv /opt/batchyard /opt/away")
    for user in "root", "alice":
        assert users.ssh(hosts, user, 3, "id -un") == user
    hosts.sh(3, "usermod -G '' alice && mv /opt/away /opt/batchyard && systemctl start batchyard-containers")
    hosts.until(1, "sinfo -h -n host3 -o %t", "idle")


def test_a_job_survives_a_restart_an_upgrade_a_rotation_and_a_dispatcher_reboot(hosts):
    job = Ticker(hosts, "-w host3")
    hosts.sh(3, "systemctl stop batchyard-containers && systemctl start batchyard-containers")

    wheel = as_version(hosts.wheel, "99.0.0")
    dropin = "/run/systemd/system/batchyard-containers.service.d"
    hosts.sh(2, f"mkdir {dropin} && printf '[Service]\\nExecStartPre=false\\n' >{dropin}/fail.conf")
    hosts.play(
        "upgrade", fails=True, runtime_wheel=wheel, upgrade_drain="{{ inventory_hostname == 'host2' }}"
    )
    assert hosts.sh(1, "sinfo -hRo '%N %E'") == "host2 upgrade"
    versions = [hosts.sh(host, "batchyard --version") == "batchyard 99.0.0" for host in (1, 2, 3)]
    assert versions == [True, True, False]
    assert hosts.sh(1, "ls /var/backups/batchyard | grep -c '[.]db'") == "1"
    hosts.sh(2, f"rm -r {dropin} && systemctl daemon-reload")
    hosts.play("upgrade", runtime_wheel=wheel)
    hosts.variables["runtime_wheel"] = wheel
    assert releases(hosts, 1) == releases(hosts, 2) == ["99.0.0"]
    assert len(releases(hosts, 3)) == 2

    before = keys(hosts)
    hosts.play("rotate_certificates")
    assert not before & keys(hosts)

    born = hosts.sh(1, "systemctl show --value -p InvocationID batchyard-dispatcher")
    hosts.sh(1, "systemctl reboot", fails=None)
    ask = "systemctl show --value -p InvocationID batchyard-dispatcher"
    until(lambda: re.fullmatch(f"(?!{born})[0-9a-f]{{32}}", hosts.sh(1, ask, fails=None)), "host1 to boot")
    hosts.until(1, "sinfo -hN -o %t", "idle\nmix")
    assert job.finish() == ["COMPLETED"]


def test_limit_to_one_host_keeps_the_other_nodes_drops_the_old_release_and_mends_units(hosts):
    before = hosts.sh(1, "sinfo -hN -o '%N %c %m'")
    hosts.variables["manifest_file"] = manifest(hosts, timeouts={"node": 12})
    unit = hosts.sh(3, "systemctl cat batchyard-containers")
    hosts.sh(3, "echo Alias=x.service >>/etc/systemd/system/batchyard-containers.service")
    hosts.sh(3, "systemctl daemon-reload; systemctl disable batchyard-gateway")
    output = hosts.play("site", "--limit=host3")
    assert hosts.sh(3, "systemctl is-enabled batchyard-gateway; systemctl cat batchyard-containers") == (
        f"enabled\n{unit}"
    )
    assert re.findall(r"^(host\d) +: ok", output, re.MULTILINE) == ["host3"]
    assert "A job ran on host3." in output
    assert hosts.sh(1, "sinfo -hN -o '%N %c %m'") == before
    assert re.search(r"SlurmdTimeout += 12 ", hosts.sh(1, "scontrol show config"))
    assert releases(hosts, 3) == ["99.0.0"]


def test_a_host_cut_off_has_its_job_requeued_without_overlap_and_rejoins(hosts):
    job = Ticker(hosts, "")
    first, second = job.host, 5 - job.host
    hosts.link(first, "down")
    try:
        hosts.until(second, f"ls ~alice | grep -x ticks.{job.id}", f"ticks.{job.id}")
    finally:
        hosts.link(first, "up")
    hosts.until(1, f"sinfo -h -n host{first} -o %t", "idle")
    hosts.until(first, "pgrep -cf ticks[.]\\|scripts/[0-9]", "0")
    assert max(job.ticks(first)) < min(job.ticks(second))
    job.host = second
    assert job.finish() == ["NODE_FAIL", "COMPLETED"]


def test_cutting_off_the_dispatcher_requeues_and_pauses_nothing(hosts):
    job = Ticker(hosts, "-w host3")
    hosts.link(1, "down")
    try:
        cut = job.ticks(3)[-1]
        until(lambda: job.ticks(3)[-1] > cut + 15, "the job to run on past the node timeout")
    finally:
        hosts.link(1, "up")
    hosts.until(1, "sinfo -hN -o %t", "idle\nmix")
    assert job.finish() == ["COMPLETED"]


def test_a_host_with_a_foreign_certificate_is_refused(hosts):
    forge = """
from pathlib import Path
from batchyard.transport.authority import Authority, new_key
folder = Path("/var/lib/batchyard/tls/containers")
trusted = (folder / "ca.crt").read_bytes()
Authority(new_key()).issue(folder, "node", "host3")
(folder / "ca.crt").write_bytes(trusted)
"""
    hosts.sh(3, "systemctl stop batchyard-containers && /opt/batchyard/current/bin/python -", input=forge)
    hosts.sh(3, "systemctl start batchyard-containers")
    hosts.until(3, "journalctl -qt batchyard-containers -n1 | grep -c 'cannot reach the dispatcher'", "1")
    assert "without a valid certificate" in hosts.sh(1, "journalctl -qt batchyard-dispatcher")
    assert hosts.sh(1, "sinfo -h -n host3 -o %t").endswith("*")


def test_a_run_certifies_that_host_and_adds_a_standby_which_takes_over(hosts):
    hosts.variables["manifest_file"] = manifest(hosts)
    hosts.join("dispatchers", "host2")
    assert "A job ran on host[2-3]." in hosts.play("site", containers_ssh=False)
    assert hosts.sh(3, "cat /etc/pam.d/sshd") == hosts.sh(1, "cat /etc/pam.d/sshd")
    for stopped in 2, 1:
        hosts.sh(stopped, "systemctl stop batchyard-dispatcher")
        await_state(hosts, submit(hosts, "-N2", "srun true"), "COMPLETED")
        hosts.sh(stopped, "systemctl start batchyard-dispatcher")


def test_a_restore_brings_back_history_and_the_queue_and_kills_no_job(hosts):
    earlier, queued = Ticker(hosts, "-w host2"), submit(hosts, "--begin=now+1hour", "true")
    history = hosts.sh(1, "sacct -anXP -S 2020-01-01 -E now -s CD,OOM -o JobID,State")
    hosts.play("backup", backup_fetch=hosts.folder / "backups")
    later = Ticker(hosts, "-w host3")
    wipe = "psql -c 'DROP DATABASE batchyard WITH (FORCE)' -c 'CREATE DATABASE batchyard OWNER batchyard'"
    hosts.sh(2, "systemctl stop batchyard-dispatcher")
    hosts.sh(1, f"systemctl stop batchyard-dispatcher; cd /; runuser -u postgres -- {wipe}")

    (backup,) = (hosts.folder / "backups").glob("*.db")
    hosts.play("restore", restore_file=backup, restore_upload=True)
    expected = f"{earlier.id} RUNNING None\n{queued} PENDING JobHeldAdmin\n{later.id} RUNNING None"
    hosts.until(1, "squeue -hS i -o '%i %T %r'", expected)
    assert hosts.sh(1, "sacct -anXP -S 2020-01-01 -E now -s CD,OOM -o JobID,State") == history
    assert int(submit(hosts, "", "true")) > 100_000
    assert earlier.finish() == later.finish() == ["COMPLETED"]


def test_a_node_is_removed_once_idle_and_can_be_added_again(hosts):
    job = Ticker(hosts, "-w host3")
    without = {"manifest_file": manifest(hosts, "host2"), "remove": "host3"}
    assert "still have jobs" in hosts.play("remove_nodes", fails=True, drain_seconds=0, **without)
    assert job.finish() == ["COMPLETED"]
    hosts.play("remove_nodes", **without)
    assert hosts.sh(1, "sinfo -hN -o %N") == "host2"
    assert (
        hosts.sh(
            3,
            "pgrep -f 'batchyar[d][.]'; "
            "find /opt/batchyard /usr/local/bin /var/lib/batchyard ! -type d ! -name apptainer",
        )
        == ""
    )
    # The run's job is refused in the default partition, and must try the other.
    main = {"name": "main", "nodeSets": ["cpu"], "defaultMemoryPerCpu": "100Mi"}
    closed = manifest(
        hosts, partitions=[main | {"default": True, "allowGroups": ["alice"]}, main | {"name": "open"}]
    )
    assert "A job ran on host3." in hosts.play("add_nodes", add="host3", manifest_file=closed)


def test_a_rebooted_node_has_its_job_requeued(hosts):
    job = Ticker(hosts, "-w host3")
    hosts.sh(3, "systemctl reboot", fails=None)
    hosts.until(1, f"sacct -nXPD -o State -j {job.id} | tail -n +2", "RUNNING")
    assert "has jobs" in hosts.play("uninstall", fails=True)
    assert job.finish()[-1] == "COMPLETED"


def test_every_daemon_has_kept_its_watchdog_content(hosts):
    for host in 1, 2:
        limits = hosts.sh(host, "systemctl show --value -p WatchdogUSec 'batchyard-*.service'")
        assert set(limits.split()) == {"1min"}
        assert "Watchdog timeout" not in hosts.sh(host, "journalctl -t systemd")


def test_uninstalling_keeps_the_data(hosts):
    hosts.play("uninstall")
    assert users.ssh(hosts, "alice", 3, "id -un") == "alice"
    for host in 1, 2, 3:
        files = "find /opt/batchyard /usr/local/bin ! -type d ! -name apptainer"
        assert hosts.sh(host, f"pgrep -f 'batchyar[d][.]'; {files}") == ""
    assert (
        int(hosts.sh(1, "cd /; runuser -u postgres -- psql batchyard -Atc 'SELECT count(*) FROM jobs'")) > 10
    )
