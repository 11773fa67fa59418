import os

import pytest

from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef
from batchyard.model.limits import MAX_SCRIPT_BYTES
from batchyard.transport.requests import GetJobs
from tests.harness import eventually


def spec(cluster, job):
    return cluster.call(GetJobs(JobFilter((JobRef(job),)))).jobs[0].spec


def refusal(cluster, *arguments, **options):
    result = cluster.run("sbatch", *arguments, **options)
    assert result.returncode and not result.stdout
    assert not cluster.sh("squeue -h")
    return result.stderr


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("--job-name = X", "no blanks around its ="),
        ("\N{EN DASH}job-name=X", "typographic dash"),
        ("--account=<project>", "placeholder"),
        ("--partition=", "--partition is empty"),
        ("hetjob", "heterogeneous jobs are not supported"),
        ("--gres gpu:Tesla-V100:1", "the cluster has no GPUs"),
        ("--gpus=a100:1,v100:1", "GPUs of several types"),
        ('--constraint="scratch"', "no node has the feature 'scratch'"),
        ("--res X", "there is no reservation X"),
        ("-d afterok:1,afterok:2?afterok:3", "not both"),
        ("--array=1-3%x", "invalid array throttle"),
        ("--cpus-per-gpu=2", "needs --gpus"),
        ("--gpu-freq=high", "clock frequencies are not managed"),
        ("\n#PBS -l select=2", "#PBS -l select is not supported"),
    ],
)
def test_a_mistaken_or_unsupported_directive_is_refused_with_its_cause(cluster, directive, cause):
    assert cause in refusal(cluster, cluster.script(f"#SBATCH {directive}", "true"))


def test_a_wish_that_cannot_be_met_gets_a_warning(cluster):
    wishes = "--thread-spec=1 --exclusive=user --threads-per-core=2 --core-spec=0"
    assert cluster.sh(f"sbatch --test-only {wishes} --wrap true 2>&1").splitlines()[:-1] == [
        "sbatch: Warning: --thread-spec has no effect, since no cores are set aside for the system",
        "sbatch: Warning: --exclusive=user takes whole nodes, as --exclusive does",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"\xef\xbb\xbf#!/bin/sh\ntrue\n", "byte order mark"),
        ("#!/bin/sh\ntrue\n".encode("utf-16"), "byte order mark"),
        (b"#!/bin/sh\rtrue\r", "line breaks"),
        (b"#!/bin/sh\n#SBATCH -J caf\xe9\n", "not UTF-8"),
        (b"#!/bin/sh\n#" + b"x" * MAX_SCRIPT_BYTES, "too large"),
        (b"#!/bin/sh\n#SBATCH" + b" -H" * 100_000, "at most 10000 words"),
        (b"#!/bin/sh\n#SBATCH -J " + b"x" * 5000, "longer than 4096"),
    ],
    ids=range(7),
)
def test_a_badly_saved_or_oversized_script_is_refused_with_its_cause(cluster, text, cause):
    (cluster.cwd / "job.sh").write_bytes(text)
    assert cause in refusal(cluster, "job.sh")


def test_a_refused_option_names_the_variable_that_set_it(cluster):
    assert "(set by SBATCH_POWER)" in refusal(cluster, "--wrap=true", env={"SBATCH_POWER": "x"})


def test_a_bad_option_is_reported_without_waiting_for_the_script(cluster):
    assert cluster.start("sbatch", "--time=soon").wait(60) == 255


def test_slurm_exit_error_replaces_the_exit_code(cluster):
    assert cluster.run("sbatch -p nowhere --wrap true", env={"SLURM_EXIT_ERROR": "63"}).returncode == 63


def test_a_later_memory_option_replaces_a_directive_of_another_kind(cluster):
    script = cluster.script("#SBATCH --mem=1G --mail-type=begin", "#SBATCH --mail-type=end --no-requeue")
    asked = spec(cluster, cluster.submit("-H", "--mem-per-cpu=5", "--requeue", script))
    assert (asked.resources.memory_per_node, asked.resources.memory_per_cpu) == (None, 5)
    assert (asked.mail_events, asked.requeue) == (("BEGIN", "END"), True)


def test_ignore_pbs_passes_over_foreign_directives(cluster):
    script = cluster.script("#PBS -N other -W x=y", "#SBATCH --ignore-pbs")
    assert spec(cluster, cluster.submit("-H", script)).name == "job.sh"


def test_a_script_whose_name_is_not_utf8_runs(cluster):
    job = cluster.submit("--wait", cluster.script("echo ran", name=os.fsdecode(b"caf\xe9.sh")))
    assert cluster.output(job) == "ran\n"


def test_wait_prints_the_id_at_once_and_fails_for_a_job_that_never_ran(cluster):
    waiting = cluster.start("sbatch", "--parsable", "--wait", "--hold", "--wrap=true")
    cluster.sh("scancel", waiting.stdout.readline().strip())
    assert waiting.wait(60) == 1


def test_a_nested_job_does_not_inherit_the_options_of_its_parent(cluster):
    inner = cluster.script('echo "[$SLURM_DISTRIBUTION$SLURM_OPEN_MODE]"')
    cluster.submit("-W", "-m", "cyclic", "--open-mode=append", "--wrap", f"sbatch -W -o inner {inner}")
    assert (cluster.cwd / "inner").read_text() == "[]\n"


def test_export_file_reads_a_descriptor(cluster):
    cluster.sh("sbatch -W -o out --export-file=7 --wrap 'echo $A' 7< <(printf 'A=x y\\0')")
    assert (cluster.cwd / "out").read_text() == "x y\n"


def test_propagate_chooses_the_limits_that_are_passed_on(cluster):
    submit = "ulimit -Sn 123 -Sc 0; sbatch -W --wrap 'ulimit -Sn'"
    cluster.sh(
        f"{submit} -o with --propagate=NOFILE; sbatch -W --wrap 'ulimit -Sn' -o without --propagate=CORE"
    )
    assert cluster.sh("cat with") == "123" != cluster.sh("cat without")


def test_a_login_hosts_limit_on_locked_memory_is_passed_on_only_if_named(cluster):
    show = "sh -c 'ulimit -Sl'"
    usual, named = cluster.sh(f"ulimit -Sl 12; srun {show}; srun --propagate=MEMLOCK {show}").split()
    assert (usual, named) == (cluster.sh(show), "12")


def test_amounts_of_and_per_gpu_are_shared_evenly(make_cluster):
    cluster = make_cluster(nodes=2, gpus=4)
    show = "echo $SLURM_NNODES $CUDA_VISIBLE_DEVICES $SLURM_JOB_CPUS_PER_NODE"
    show += " n$SLURM_NTASKS m$SLURM_MEM_PER_NODE"
    for options, expected in {
        "--gres=gpu": "1 0 1 n m",
        "--gpus=3 --mem-per-gpu=1G": "1 0,1,2 1 n m",
        "--gpus-per-socket=1 --sockets-per-node=2": "1 0,1 1 n m",
        "--gpus=6": "2 0,1,2 1(x2) n m",
        "--gpus=4 --gpus-per-node=2": "2 0,1 1(x2) n m",
        "-N2 -G4 --cpus-per-gpu=3": "2 0,1 6(x2) n m",
        "--gpus=2 --ntasks-per-gpu=2": "1 0,1 4 n4 m",
        "-n4 --ntasks-per-gpu=2": "1 0,1 4 n4 m",
        "--gpus=4 --gpus-per-task=2 --cpus-per-gpu=2": "1 0,1,2,3 8 n2 m",
    }.items():
        assert cluster.output(cluster.submit("-W", *options.split(), "--wrap", show)).strip() == expected
        eventually(lambda: not cluster.sh("squeue -h"))
    assert "not a multiple" in refusal(cluster, "--gpus-per-node=2", "--gpus=3", "--wrap=true")

    step = "srun -n1 --cpu-bind=q --cpus-per-gpu=2 --gpus=1 --nodes=1 printenv CUDA_VISIBLE_DEVICES"
    assert cluster.output(cluster.submit("-W", "--gpus=2", "--cpus-per-gpu=2", "--wrap", step)) == "0\n"
    job = cluster.submit("-W", "-n2", "--gpus-per-task=1", "--wrap", "srun printenv CUDA_VISIBLE_DEVICES")
    assert sorted(cluster.output(job).split()) == ["0", "1"]
