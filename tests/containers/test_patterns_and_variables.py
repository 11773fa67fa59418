import pytest

from batchyard.model import environment, filenames
from batchyard.model.job import ArraySpec, Job, JobSpec
from batchyard.model.process import Identity, Streams
from batchyard.model.resources import Resources, Share, Totals


def job(*, array_id=None, array_tasks=(), **spec):
    shares = (Share("n3", (0, 1, 2, 3), 100, 1), Share("n4", (0, 1), 100, 1))
    owner = Identity(7, 7, "ann", "ann")
    details = {"allocation": shares, "array_id": array_id, "array_tasks": array_tasks}
    return Job(12, owner, JobSpec("nm", "/w", **spec), True, Totals(), 0, **details)


@pytest.mark.parametrize(
    ("pattern", "of_script", "of_task"),
    [
        ("%A_%a_%J_%j", "12_4294967294_12_12", "12_4294967294_12.3_12"),
        ("%N_%n_%s_%t_%u_%x", "n3_0_batch_0_ann_nm", "n4_1_3_5_ann_nm"),
        ("%4j_%4J_%4s_%3n_%5x", "0012_0012_batch_000_nm", "0012_0012.3_0003_001_nm"),
        ("%12A_%99999999999999j", "0000000012_0000000012", "0000000012_0000000012"),
        ("%z_%%j_%", "%z_%j_%", "%z_%j_%"),
        (r"c\%j_%j\\x", r"c%j_%j\x", r"c%j_%j\x"),
    ],
)
def test_patterns_expand_as_in_slurm(pattern, of_script, of_task):
    assert filenames.expand(pattern, job()) == of_script
    assert filenames.expand(pattern, job(), step=3, task=5, node="n4", node_index=1) == of_task


def test_a_scripts_files_have_defaults():
    assert filenames.batch_paths(job()) == ("/dev/null", "/w/slurm-12.out", "/w/slurm-12.out")
    task = job(array_id=9, array_tasks=((4, 4, 1),), streams=Streams(stderr="/e/%a"))
    assert filenames.batch_paths(task) == ("/dev/null", "/w/slurm-9_4.out", "/e/4")


def test_an_array_task_is_told_about_its_whole_array():
    task = job(array_id=9, array_tasks=((3, 3, 1),), array=ArraySpec(((1, 7, 2), (10, 10, 1))))
    variables = environment.job_environment(task, "c")
    names = "JOB_ID", "TASK_ID", "TASK_COUNT", "TASK_MIN", "TASK_MAX", "TASK_STEP"
    assert [variables[f"SLURM_ARRAY_{name}"] for name in names] == ["9", "3", "5", "1", "10", "2"]


def test_without_a_task_count_every_cpu_is_a_slot():
    variables = environment.job_environment(job(resources=Resources(cpus_per_task=2)), "c")
    assert variables["SLURM_TASKS_PER_NODE"] == "2,1"
    assert "SLURM_NTASKS" not in variables


def test_what_describes_an_enclosing_job_or_step_is_dropped():
    entries = b"SLURM_JOB_ID=5\0SLURM_ARRAY_TASK_ID=1\0SLURM_STEP_ID=0\0SLURM_MINE=a=b\0junk"
    assert environment.inherited(entries) == {b"SLURM_JOB_ID": b"5", b"SLURM_MINE": b"a=b"}
    assert b"SLURM_ARRAY_TASK_ID" in environment.inherited(entries, 5)
    assert b"SLURM_STEP_ID" not in environment.inherited(entries, 5)
