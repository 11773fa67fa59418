"""One host of a Slurm site: first with only the rollup daemon and the merger, and then as a whole site.

The tests run in order. slurmdbd's database and the profiles are real Slurm's; its commands are stand-ins.
"""

import gzip
from pathlib import Path

import pytest

from tests.accounting.fixture import RECORDED
from tests.mariadb import mariadb_server
from tests.molecule.hosts import REPOSITORY, Hosts

pytestmark = [pytest.mark.molecule, pytest.mark.timeout(600)]

AGE_CERTIFICATES = """
import datetime, pathlib, unittest.mock
from batchyard.transport import authority
tls = pathlib.Path("/var/lib/batchyard/tls")
with unittest.mock.patch.object(authority, "datetime") as clock:
    clock.now.return_value = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=80)
    for file in tls.glob("*/tls.crt"):
        file.write_bytes(authority.Authority.read(tls / "authority/present").renew(file.read_bytes()))
"""


@pytest.fixture(scope="module")
def hosts(start):
    with mariadb_server() as slurmdbd:
        slurmdbd.run(b"CREATE DATABASE slurm_acct_db")
        slurmdbd.run(gzip.decompress((RECORDED / "slurm_acct_db.sql.gz").read_bytes()), "slurm_acct_db")
        slurmdbd.run(b"""GRANT SELECT ON slurm_acct_db.* TO reader@localhost IDENTIFIED BY "it's secret" """)
        (sockets := Path(slurmdbd.socket).parent).chmod(0o711)
        hosts = start(Hosts, "alone")
        profiles = REPOSITORY / "tests/profiles/recorded/node-steps/root"
        hosts.boot(1, f"--bind={sockets}:/srv/mariadb", f"--bind-ro={profiles}:/srv/recorded")
        hosts.sh(1, "for name in sbatch sreport sh5util; do cp /bin/true /usr/bin/$name; done")
        hosts.sh(1, "useradd alice && install -d -o alice -m 700 '/srv/job profiles/alice'")
        yield hosts


def test_the_two_converge_are_idempotent_and_verify(hosts):
    hosts.molecule()


def test_they_work_on_slurms_data_and_leave_its_commands_alone(hosts):
    hosts.sh(1, "install -o alice /srv/recorded/1_* '/srv/job profiles/alice'")
    hosts.until(1, "cd '/srv/job profiles/alice' && stat -c '%n %U' *", "job_1.h5 alice")
    report = "batchyard sreport -nP cluster utilization start=2025-10-01 end=2025-11-01"
    assert hosts.sh(
        1, f"BATCHYARD_DATABASE=sqlite:////var/lib/batchyard/store/batchyard.db {report}"
    ).startswith("peer|")
    assert hosts.sh(1, "ls /usr/local/bin") == "batchyard"
    public = "journalctl -o export; cat /proc/*/cmdline /etc/systemd/system/batchyard*"
    assert hosts.sh(1, f"({public}) 2>&1 | grep -ac '20secre[t]'", fails=True) == "0"


def test_a_site_on_sqlite_shadows_slurm_only_when_told_to(hosts):
    hosts.join("dispatchers", "host1")
    hosts.join("nodes", "host1")
    manifest = (REPOSITORY / "molecule/site/inventory/cluster.yaml").read_text()
    (hosts.folder / "cluster.yaml").write_text(manifest.replace("host[2-3]", "host1"))

    assert "Slurm is installed here (/usr/bin/sbatch)" in hosts.play("site", fails=True)
    hosts.variables["runtime_shadow_slurm"] = True
    assert "A job ran on host1." in hosts.play("site")
    assert hosts.sh(1, "which sbatch") == "/usr/local/bin/sbatch"


def test_daemons_renew_their_certificates_without_a_restart(hosts):
    units = "batchyard-{dispatcher,gateway,containers}"
    hosts.sh(1, f"systemctl stop {units}; /opt/batchyard/current/bin/python -", input=AGE_CERTIFICATES)
    lasting = "ls /var/lib/batchyard/tls/*/tls.crt | xargs -n1 openssl x509 -noout -checkend 7000000 -in"
    assert hosts.sh(1, lasting, fails=True).count("will expire") == 3
    pids = hosts.sh(1, f"systemctl start {units}; systemctl show -p MainPID {units}")
    hosts.until(1, f"{lasting} | grep -c 'will not'", "3")
    assert hosts.sh(1, f"systemctl show -p MainPID {units}") == pids


def test_replacing_the_authority_keeps_a_job_and_ends_the_old_trust(hosts):
    job = hosts.sh(1, "cd /tmp; sbatch --parsable --wrap 'until [ -e stop ]; do sleep 0.2; done; srun true'")
    hosts.until(1, "squeue -ho %T", "RUNNING")
    old = hosts.sh(1, "cat /var/lib/batchyard/tls/gateway/ca.crt")
    hosts.play("rotate_authority")
    assert old not in hosts.sh(1, "cat /var/lib/batchyard/tls/*/ca.crt")
    hosts.sh(1, "touch /tmp/stop")
    hosts.until(1, f"sacct -nXPD -o State -j {job}", "COMPLETED")


def test_a_purge_leaves_nothing_and_gives_slurm_its_commands_back(hosts):
    hosts.play("uninstall", purge=True)
    assert hosts.sh(1, "find /etc /opt /usr/local /var/lib -path '*batchyard*' ! -path /opt/batchyard") == ""
    assert hosts.sh(1, "which sbatch; pgrep -f 'batchyar[d][.]'", fails=True) == "/usr/bin/sbatch"
