"""The health check and the trial of an image, on real nodes."""

import os

from tests.harness import eventually, is_alive

CHECK = """#!/bin/sh
cd "$(dirname "$0")"
echo >>runs.$SLURMD_NODENAME
[ ! -e orders.$SLURMD_NODENAME ] || . ./orders.$SLURMD_NODENAME
"""


class Site:
    def __init__(self, make_cluster):
        self.cluster = cluster = make_cluster(nodes=2, up=False, timeouts={"message": 2})
        (cluster.root / "check").write_text(CHECK)
        (cluster.root / "check").chmod(0o755)
        self.check = {"program": str(cluster.root / "check"), "intervalSeconds": 0.1, "timeoutSeconds": 60}

    def order(self, text):
        (self.cluster.root / "draft").write_text(text)
        os.replace(self.cluster.root / "draft", self.cluster.root / "orders.n1")

    def await_n1(self, shown):
        eventually(lambda: self.cluster.sh("sinfo -h -n n1 -o '%t %E'") == shown)

    def await_runs(self):
        runs = self.cluster.root / "runs.n1"
        before = runs.stat().st_size
        eventually(lambda: runs.stat().st_size >= before + 3)


def test_a_failing_check_drains_a_node_without_killing_its_job_until_it_passes(make_cluster):
    site = Site(make_cluster)
    cluster = site.cluster.up(healthCheck=site.check)
    job = cluster.submit("-wn1", "--wrap", "until [ -e go ]; do sleep 0.1; done")
    cluster.wait_running(job)
    site.order(r"printf '\tGPU 0 is  gone\r\n\n'; echo 'and $(1) too' >&2; exit 1")
    site.await_n1("drng GPU 0 is gone; and $(1) too")
    waiting = cluster.submit("-wn1", "--wrap", "true")
    with cluster.absent("dispatcher", "n1"):
        site.order("exit 3")
    site.await_n1(f"drng {site.check['program']} exited with 3")
    assert (cluster.state(job), cluster.state(waiting)) == ("RUNNING", "PENDING")
    with cluster.absent("dispatcher", "n1"):
        site.order("")
    assert cluster.wait(waiting) == "COMPLETED"
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"
    site.await_n1("idle none")


def test_a_check_may_hang_be_missing_or_run_scontrol(make_cluster):
    site = Site(make_cluster)
    site.order("echo sick; exit 1")
    cluster = site.cluster.up(healthCheck=site.check)
    assert cluster.sh("sinfo -h -n n1 -o %t") == "drain", "it could have had a job before its first check"
    site.order('scontrol update State=DRAIN NodeName=n1 Reason="$(sinfo -hn n1 -o %E)"; echo sick; exit 1')
    site.await_runs()
    site.order("")
    site.await_n1("idle none")

    site.order("scontrol update State=DRAIN NodeName=$SLURMD_NODENAME Reason='NHC: disk'")
    site.await_n1("drain NHC: disk")
    site.order("")
    site.await_runs()
    site.await_n1("drain NHC: disk")
    site.order("scontrol update State=RESUME NodeName=$SLURMD_NODENAME; :")
    site.await_n1("idle none")

    site.order("echo df; sleep 600 & echo $! >draft-pid; mv draft-pid pid; wait")
    eventually((cluster.root / "pid").exists)
    sleeper = int((cluster.root / "pid").read_text())
    cluster.apply(healthCheck=site.check | {"timeoutSeconds": 1})
    site.await_n1("drain the health check ran for over 1 s; df")
    eventually(lambda: not is_alive(sleeper))
    cluster.apply(healthCheck={"program": "/no/check"})
    site.await_n1("drain the health check could not run: [Errno 2] No such file or directory: '/no/check'")
    cluster.apply(healthCheck={})
    site.await_n1("idle none")


def test_what_a_check_prints_does_not_fill_the_nodes_memory(make_cluster):
    site = Site(make_cluster)
    site.cluster.up(healthCheck=site.check)
    freed = 'until [ "$(stat -L -c %b /proc/$$/fd/1)" -lt 100 ]; do sleep 0.1; done'
    site.order(f"echo full; yes '' | head -c 5000000; {freed}; exit 1")
    site.await_n1("drain full")
    site.order("sleep 0.7; exit 3")
    site.await_n1(f"drain {site.check['program']} exited with 3")


def test_a_mistake_in_the_settings_for_images_stops_only_jobs_that_have_one(make_cluster):
    cluster = make_cluster(nodes=1, images={"plugin": "aptainer"})
    ask = "sbatch --test-only --container-image=/a.sif --wrap true"
    assert "on n1, there is no launch plugin 'aptainer'" in cluster.run(ask).stderr
    cluster.apply(images={"options": {"programm": "/a"}})
    eventually(lambda: "on n1, there is no option 'programm'" in cluster.run(ask).stderr)
    assert cluster.sh("srun echo ran") == "ran"
