"""A step's tasks on a node: streams, files, signals and binding."""

import os
import re

from tests.harness import eventually


def test_lines_of_many_tasks_are_never_torn(cluster):
    task = 'for i in $(seq 200); do printf "$SLURM_PROCID"; printf -- "-$i\\n"; done'
    expected = sorted(f"{rank:2}: {rank}-{line}" for rank in range(12) for line in range(1, 201))
    assert sorted(cluster.run("srun", "-N2", "-n12", "-l", "sh", "-c", task).stdout.splitlines()) == expected


def test_a_file_for_each_node_is_truncated_once_and_labelled(cluster):
    (cluster.cwd / "node0").write_text("old\n" * 100)
    cluster.sh("srun -N2 --ntasks-per-node=2 -l -o node%n sh -c 'printf $SLURM_LOCALID'")
    assert sorted((cluster.cwd / "node0").read_text().splitlines()) == ["0: 0", "1: 1"]
    assert sorted((cluster.cwd / "node1").read_text().splitlines()) == ["2: 0", "3: 1"]


def test_a_labelled_file_survives_a_signal_to_the_step(cluster):
    task = cluster.script("trap 'echo caught; exit' USR1", "touch up", "while :; do sleep 9 & wait; done")
    job = cluster.submit("--wrap", f"srun -l -o task%t ./{task}")
    cluster.wait_file("up")
    cluster.sh("scancel", "-sUSR1", job)
    assert cluster.wait(job) == "COMPLETED"
    assert "0: caught\n" in (cluster.cwd / "task0").read_text()


def test_task_0_and_the_script_can_append_to_one_file(cluster):
    script = cluster.script("echo before", "srun -o %t.log echo task", "echo after")
    cluster.sh("sbatch", "-W", "--open-mode=append", "-o0.log", script)
    assert (cluster.cwd / "0.log").read_text().split() == ["before", "task", "after"]


def test_a_file_that_a_node_cannot_open_is_named_and_fails_the_step(cluster):
    for options in "-o missing/%t", "-l -o missing/%t", "-i missing/%t":
        result = cluster.run(f"srun {options} sleep 600")
        assert result.returncode != 0
        assert "missing/0: No such file or directory" in result.stderr


def test_a_program_that_cannot_run_exits_with_its_errno(cluster):
    (cluster.cwd / "plain").touch()
    for program, code, reason in ("nowhere", 2, "No such file"), ("./plain", 13, "Permission denied"):
        result = cluster.run("srun", program)
        assert result.returncode == code
        assert re.search(f"execve\\(\\): .*{program[2:]}: {reason}", result.stderr)


def test_every_task_gets_all_of_a_large_input_though_one_leaves_early(cluster):
    task = "[ $SLURM_PROCID = 1 ] || wc -c"
    assert cluster.sh(f"head -c 5000000 /dev/zero | srun -N2 -n4 sh -c '{task}'").split() == ["5000000"] * 3


def test_a_reader_that_stalls_holds_the_task_back(cluster):
    srun = cluster.start("srun sh -c 'touch up; head -c 60000000 /dev/zero; touch done'", text=False)
    cluster.wait_file("up")
    cluster.sh("srun true")
    assert not (cluster.cwd / "done").exists()
    assert len(srun.stdout.read()) == 60_000_000


def test_a_cancelled_step_ends_though_its_srun_never_reads(make_cluster):
    cluster = make_cluster(nodes=1, timeouts={"killWait": 0.5, "message": 2})
    cluster.start("srun sh -c 'echo $SLURM_JOB_ID >new; mv new id; exec yes'")
    job = int(cluster.wait_file("id").read_text())
    cluster.sh("scancel", job)
    assert cluster.wait(job) == "CANCELLED"


def test_the_scripts_end_takes_its_steps_with_it(cluster):
    script = cluster.script(
        "srun -N2 sh -c 'touch up$SLURM_PROCID; sleep 600' &", "until [ -e up1 ]; do sleep 0.02; done"
    )
    assert cluster.wait(cluster.submit("-N2", script)) == "COMPLETED"


def test_a_task_prolog_edits_the_environment_and_an_epilog_follows(cluster):
    cluster.script("echo export A=b c", "echo unset GONE", "echo print hello", "echo other", name="before")
    cluster.script("echo $SLURM_PROCID >>ended", name="after")
    srun = "srun --task-prolog=before --task-epilog=after sh -c 'echo $A,$GONE'"
    assert cluster.sh(srun, env={"GONE": "1"}) == "hello\nb c,"
    assert (cluster.cwd / "ended").read_text() == "0\n"
    assert cluster.run("srun --task-prolog=/bin/false touch ran").returncode == 1
    assert not (cluster.cwd / "ran").exists()


def test_a_step_keeps_what_its_script_exported(cluster):
    show = "sh -c 'echo $SLURM_JOB_NAME $TMPDIR'"
    job = cluster.submit("-Jnm", cluster.script(f"srun {show}", f"SLURM_JOB_NAME=bash TMPDIR=/x srun {show}"))
    cluster.wait(job)
    assert re.fullmatch(rf"nm /tmp/batchyard-{job}-\w+\nbash /x\n", cluster.output(job))


def test_tasks_are_bound_to_their_jobs_cpus(make_cluster):
    host = sorted(os.sched_getaffinity(0))[:2]
    cluster = make_cluster(nodes=1, cpus=len(host), containers={"plugin": "process"})

    def allowed(options):
        lines = cluster.sh(f"srun -l {options} grep Cpus_allowed: /proc/self/status | sort").splitlines()
        return [int(line.split()[-1].replace(",", ""), 16) for line in lines]

    masks, count = [1 << cpu for cpu in host], len(host)
    assert allowed("-n1") == masks[:1]
    assert allowed(f"-n{count}") == masks
    assert allowed(f"-n{count} --cpu-bind=none") == [sum(masks)] * count
    assert allowed(f"-n{count} --cpu-bind=map_cpu:{host[-1]},{host[0]}") == masks[::-1]
    refused = cluster.run(f"srun --cpu-bind=map_cpu:{host[0] + 1} true")
    assert refused.returncode and "CPU binding outside of job step allocation" in refused.stderr


def test_a_running_step_can_be_measured(cluster):
    job = cluster.submit("--wrap", "srun sh -c 'touch up; sleep 600'")
    cluster.wait_file("up")
    assert eventually(
        lambda: re.fullmatch(r"1\|[1-9][0-9.]*[KM]", cluster.sh(f"sstat -nP -j {job}.0 -o NTasks,MaxRSS"))
    )
