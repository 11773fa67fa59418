import pytest

from tests.harness import ALICE, BOB


def names(cluster):
    return sorted(cluster.sh("squeue -h -o %j").split())


@pytest.mark.parametrize(
    "option", ["--name", "--nodelist", "--user", "--partition", "--account", "--qos", "--state"]
)
def test_an_empty_filter_cancels_nothing(cluster, option):
    cluster.submit("-H", "-A", "physics", "--wrap=true")
    cluster.run("scancel", option, "")
    assert names(cluster) == ["wrap"]


def test_an_empty_job_id_changes_nothing(cluster):
    job = cluster.submit("-H", "--wrap=true")
    for command in "scancel ''", "scancel ,", "scontrol release ''", "scontrol update JobId= Name=x":
        assert cluster.run(command).returncode == 1
    assert cluster.sh(f"squeue -h -j {job} -o %j,%r") == "wrap,JobHeldUser"


def test_scancel_selects_by_what_was_recorded(cluster):
    for name in "qos", "account", "wckey":
        cluster.submit("-H", "-J", name, f"--{name}=x", "--wrap=true")
    cluster.sh("scancel --qos=x")
    assert names(cluster) == ["account", "wckey"]
    cluster.sh("scancel", "--me", env={"SCANCEL_ACCOUNT": "x"})
    assert names(cluster) == ["wckey"]
    cluster.sh("scancel --wckey=x")
    assert names(cluster) == []


def test_scancel_goes_on_after_an_unknown_job(cluster):
    job = cluster.submit("-H", "--wrap=true")
    cluster.sh(f"scancel 999999 {job} --batch --clusters=all")
    assert cluster.state(job) == "CANCELLED"


def test_a_signal_reaches_the_one_step_that_is_named(cluster):
    task = cluster.script(
        'trap "echo $1; exit" USR1', 'touch "$1"', "while :; do sleep 0.1; done", name="task"
    )
    wait_for_first = "until [ -e first ]; do sleep 0.05; done"
    body = cluster.script(
        f"srun --overlap ./{task} first &", wait_for_first, f"srun --overlap ./{task} second"
    )
    job = cluster.submit(body)
    cluster.wait_file("second")
    cluster.sh(f"scancel {job}.1 --signal SIGUSR1")
    assert cluster.wait(job) == "COMPLETED"
    assert "second\n" in cluster.output(job) and "first\n" not in cluster.output(job)


def test_the_resize_scripts_replace_old_ones_and_reset_only_what_was_set(cluster):
    script = cluster.script(
        "echo old >slurm_job_${SLURM_JOB_ID}_resize.csh",
        "unset SLURM_NODELIST SLURM_JOB_NUM_NODES",
        "scontrol update JobId=$SLURM_JOB_ID NodeList=n1,n3",
    )
    job = cluster.submit("-W", "-w", "n[1-3]", "--ntasks-per-node=2", script)
    written = cluster.cwd / f"slurm_job_{job}_resize.csh"
    assert written.stat().st_mode & 0o777 == 0o700
    assert written.read_text().splitlines() == [
        'setenv SLURM_JOB_NODELIST "n[1,3]"',
        'setenv SLURM_NNODES "2"',
        'setenv SLURM_JOB_CPUS_PER_NODE "2(x2)"',
        "unsetenv SLURM_NPROCS",
        "unsetenv SLURM_NTASKS",
        "unsetenv SLURM_TASKS_PER_NODE",
    ]


def test_wait_job_fails_for_a_job_that_has_ended(cluster):
    job = cluster.submit("--wait", "--wrap=true")
    result = cluster.run("scontrol", "wait_job", job)
    assert (result.returncode, result.stderr) == (1, f"scontrol: Job {job} no longer running\n")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("show fed", "show federations is not supported"),
        ("show assoc_mgr flags=qos qos=normal", "show assoc_mgr is not supported"),
        ("update NodeName=n1 State=DRAIN", "You must specify a reason"),
        ("update NodeName=n9 State=RESUME", "Invalid node name specified"),
        ("show hostnames n[1-", "unbalanced brackets"),
        ("show hostnames n[1-999999999]", "at most 100000 hosts"),
        ("write batch_script 999999 -", "Invalid job id specified"),
    ],
)
def test_scontrol_names_what_it_refuses(cluster, words, cause):
    result = cluster.run("scontrol", *words.split())
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc", "scancel", "scontrol"])
def test_every_command_has_help_and_slurms_version(cluster, command):
    assert cluster.sh(command, "--help").startswith(f"Usage: {command} ")
    assert cluster.sh(command, "--version") == "slurm 22.05.8"


@pytest.mark.root
def test_cancelling_anothers_job_fails_as_in_slurm(cluster):
    job = cluster.submit("-H", "--wrap=true", uid=ALICE)
    result = cluster.run("scancel", job, uid=BOB)
    assert result.stderr == f"scancel: error: Kill job error on job id {job}: Access/permission denied\n"
    assert (result.returncode, cluster.state(job)) == (210, "PENDING")
