import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from batchyard import Client, ErrorCode, JobRequest, JobState, RequestError, SubmitError
from batchyard.model.limits import MAX_JOBS_PER_REQUEST, MAX_REQUEST_BYTES
from tests.harness import eventually


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.chdir(cluster.cwd)
    monkeypatch.setenv("PATH", cluster.env["PATH"])
    return Client()


def test_a_job_gets_its_arguments_and_environment_and_reports_its_exit_code(cluster, client, monkeypatch):
    monkeypatch.setenv("INHERITED", "a")
    script = 'echo "$INHERITED $ADDED $1"; exit 3'
    job = client.submit(script, arguments=["x; y"], environment={"ADDED": "b"}, name="mine")
    (info,) = client.wait(job, timeout=60)
    assert (info.id, info.name, info.state, info.exit_code, info.ok) == (job, "mine", "FAILED", 3, False)
    assert info.submitted <= info.started <= info.ended
    assert cluster.output(job) == "a b x; y\n"
    assert client.job(job) == info
    assert client.history(job) == [info]


def test_directives_count_and_keywords_override_them(cluster, client):
    script = cluster.cwd / cluster.script("#SBATCH -J directive -N2 -t 5", "true")
    options = {"time_limit": timedelta(hours=1, seconds=1), "memory": "1G", "options": ["--comment", "why"]}
    jobs = client.submit(script, hold=True, **options), client.submit("#SBATCH -H -c3\ntrue")
    assert (
        cluster.sh(f"squeue -h -j {jobs[0]} -o '%j %D %l %m %k %o'") == f"directive 2 1:01:00 1G why {script}"
    )
    assert cluster.sh(f"squeue -h -j {jobs[1]} -o '%C %r'") == "3 JobHeldUser"


def test_an_array_is_reported_task_by_task(client):
    array = client.submit("exit $SLURM_ARRAY_TASK_ID", array=range(0, 6, 2), hold=True)
    after = client.submit("true", after_any=[array, f"{array}_[2,4]"])
    waiting = [(job.label, job.reason, job.exit_code) for job in client.jobs()]
    assert waiting == [
        *((f"{array}_{n}", "JobHeldUser", None) for n in (0, 2, 4)),
        (str(after), "Dependency", None),
    ]
    client.cancel(f"{array}_2")
    client.release(array)
    assert [job.exit_code for job in client.wait([array, after], timeout=60)] == [0, None, 4, 0]
    assert client.job(f"{array}_2").state == JobState.CANCELLED
    with pytest.raises(RequestError, match="is an array"):
        client.job(array)


def test_a_wait_that_times_out_and_an_empty_cancel_leave_the_job_alone(cluster, client):
    job = client.submit("touch began; exec sleep 300")
    cluster.wait_file("began")
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.1)
    client.cancel([])
    assert client.wait([]) == client.history([]) == client.submit_many([]) == []
    assert client.job(job).state == JobState.RUNNING
    client.cancel(job)
    assert [(info.state, info.exit_code) for info in client.wait(job)] == [("CANCELLED", -signal.SIGTERM)]
    client.cancel(job)


@pytest.mark.parametrize("method", ["job", "wait", "cancel"])
def test_an_unknown_job_is_an_error(client, method):
    with pytest.raises(RequestError) as refusal:
        getattr(client, method)(99_999_999)
    assert refusal.value.code == ErrorCode.INVALID_JOB


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (JobRequest("true", partition="nowhere"), "nowhere"),
        (JobRequest("true", memory="lots"), "request 1: Invalid --mem"),
        (JobRequest("#SBATCH --bogus\ntrue"), "--bogus"),
        (JobRequest("true", options=["--test-only"]), "submit nothing"),
        (JobRequest("true", options=["stray"]), "stray"),
        (JobRequest("true", environment={"A": "x\0B=y"}), "variable 'A'"),
        (JobRequest("true", arguments=["\0"]), "NUL"),
    ],
)
def test_one_bad_request_queues_none(client, bad, message):
    with pytest.raises(SubmitError, match=message) as refusal:
        client.submit_many([JobRequest("true", hold=True), bad])
    assert refusal.value.submitted == client.jobs() == []


def test_a_misspelt_keyword_or_a_number_for_text_is_a_type_error():
    with pytest.raises(TypeError, match="'cpus'"):
        JobRequest("true", cpus=2)
    with pytest.raises(TypeError, match="'SEED' in `environment` must be text"):
        JobRequest("true", environment={"SEED": 1})


def test_a_call_may_exceed_one_request_and_says_what_was_queued_before_a_refusal(make_cluster):
    large = [JobRequest(f"#{n}" + "x" * (MAX_REQUEST_BYTES // 10), hold=True) for n in range(11)]
    small = [JobRequest("true", name=str(n), hold=True) for n in range(MAX_JOBS_PER_REQUEST + 1)]
    client = Client(make_cluster(nodes=1).dir)
    assert len(client.submit_many(large)) == 11
    with pytest.raises(SubmitError) as refusal:
        client.submit_many([*small, JobRequest("true", partition="nowhere")])
    queued = refusal.value.submitted
    assert 0 < len(queued) <= len(small)
    assert [(job.id, job.name) for job in client.jobs()[11:]] == [
        (job, str(n)) for n, job in enumerate(queued)
    ]


def test_a_submission_waits_through_a_restart_and_has_one_effect(make_cluster):
    cluster = make_cluster(nodes=1)
    client = Client(cluster.dir)
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(lambda: [client.submit("true", hold=True) for _ in range(300)])
        eventually(client.jobs, interval=0)
        cluster.kill("gateway")
        cluster.kill("dispatcher")
        assert flood.result() == [job.id for job in client.jobs()]


def test_it_works_inside_a_running_event_loop(client):
    async def notebook_cell():
        return client.wait(client.submit("true"), timeout=60)

    assert [job.ok for job in asyncio.run(notebook_cell())] == [True]


def test_a_cluster_that_is_down_is_an_error_at_once(tmp_path):
    with pytest.raises(RequestError) as refusal:
        Client(tmp_path).jobs()
    assert refusal.value.code == ErrorCode.UNREACHABLE


def test_importing_the_package_loads_nothing_else():
    program = "import sys; before = {*sys.modules}; import batchyard; print(*sys.modules.keys() - before)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "batchyard\n"
