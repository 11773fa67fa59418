"""The gateway's socket and the thin client, under odd surroundings and bad input."""

import os
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from batchyard.gateway import thin, typed
from batchyard.gateway.install import install_commands
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobRef, JobSpec, Script
from batchyard.transport.requests import Failure, GetCluster, GetJobs, Submission, Submit, WaitEnded
from tests.harness import ALICE, PATIENCE

HELD = Submit((Submission(JobSpec("held", "/", hold=True), Script(b"#!/bin/sh\n")),))


def socket_of(cluster):
    return cluster.dir / "run/gateway.sock"


def exchange(cluster, frame):
    with closing(thin.connect(bytes(socket_of(cluster)))) as connection:
        connection.settimeout(PATIENCE)
        thin.send(connection, frame)
        kind, fields = thin.receive(connection)
        return kind, bytes(fields[-1])


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        ([b"GET / HTTP/1.0\r\n\r\n"], b"over the limit"),
        ([bytes(4)], b"malformed input"),
        ([b"\0\0\0\5\1\xff\xff\xff\xff"], b"runs past the end"),
        (thin.pack(thin.COMMAND, b"0"), b"version"),
        (thin.pack(thin.COMMAND, thin.VERSION, b"id"), b"malformed input"),
        (thin.pack(thin.REQUEST, thin.VERSION), b"malformed input"),
    ],
)
def test_a_bad_frame_gets_an_error_and_the_gateway_stays_up(cluster, frame, problem):
    gateway = cluster.pid("gateway")
    kind, text = exchange(cluster, frame)
    assert kind == thin.EXIT
    assert problem in text
    assert cluster.sh("sinfo -h -o%D") == "4"
    assert cluster.pid("gateway") == gateway


@pytest.mark.parametrize(
    "body", [b"", b"\xc1", b"\x81\xa1x" + b"\x91" * 100_000, b"\x81\xa4type\xa4Nope"], ids=len
)
def test_a_malformed_request_fails_alone(cluster, body):
    kind, answer = exchange(cluster, thin.pack(thin.REQUEST, thin.VERSION, b"id", body))
    assert kind == thin.FAILURE
    assert msgspec.msgpack.decode(answer, type=Failure).code == ErrorCode.INVALID_REQUEST


def test_clients_that_fall_silent_delay_nobody(cluster):
    idle, halfway = (thin.connect(bytes(socket_of(cluster))) for _ in range(2))
    with closing(idle), closing(halfway):
        halfway.send(b"\0\0\1\0\1")
        waiting_for_input = cluster.start("sbatch")
        assert cluster.sh("srun echo served") == "served"
        assert waiting_for_input.poll() is None


def test_a_repeated_request_id_has_one_effect(cluster):
    name = os.urandom(8).hex()
    first, again = (typed.call(socket_of(cluster), HELD, request_id=name) for _ in range(2))
    assert first.ids == again.ids
    assert len(cluster.call(GetJobs()).jobs) == 1


def test_a_typed_wait_can_time_out(cluster):
    (job,) = cluster.call(HELD).ids
    with pytest.raises(TimeoutError):
        typed.call(socket_of(cluster), WaitEnded((JobRef(job),)), timeout=0.05)


def test_an_oversized_request_is_refused(cluster):
    with pytest.raises(RequestError) as refusal:
        cluster.call(Submit((Submission(JobSpec("big", "/"), Script(bytes(33 << 20))),)))
    assert refusal.value.code == ErrorCode.TOO_LARGE


def test_arguments_and_environment_arrive_byte_for_byte(cluster):
    srun = bytes(cluster.dir / "bin/srun")
    command = [
        srun,
        b"/bin/sh",
        b"-c",
        b'printf "%s|" "$ODD" "${LC_CTYPE-unset}" "$@"',
        b"sh",
        b"",
        b"\xff \n",
    ]
    output = subprocess.check_output(command, env={b"ODD": b"\xfe=\n"}, cwd=cluster.cwd, timeout=PATIENCE)
    assert output == b"\xfe=\n|unset||\xff \n|"


def test_closed_standard_streams_are_harmless(cluster):
    assert cluster.sh("sinfo >&- && srun cat <&- && srun sh -c 'echo x >&2; echo fine' 2>&-") == "fine"


def test_a_removed_working_directory_matters_only_to_submissions(cluster):
    result = cluster.run("mkdir gone; cd gone; rmdir ../gone; sinfo -h -o%D; sbatch --wrap true")
    assert (result.stdout, result.returncode) == ("4\n", 1)
    assert "getcwd failed" in result.stderr


def test_the_client_loads_no_module_of_pythons_library(cluster):
    command = [sys.executable, "-IS", "-Ximporttime"]

    def loaded(*arguments):
        return {line.split()[-1] for line in cluster.run(*command, *arguments).stderr.splitlines()}

    assert loaded(cluster.dir / "bin/squeue") - loaded("-cpass") == {"thin", "_socket"}


@pytest.mark.parametrize("longest_shebang", [120, 0])
def test_commands_work_from_odd_and_deep_folders(cluster, tmp_path, monkeypatch, longest_shebang):
    monkeypatch.setattr("batchyard.gateway.install._MAX_SHEBANG_PATH", longest_shebang)
    folder = tmp_path / ('it\'s "deep" $x\n\udcff' + "d" * 150)
    folder.mkdir()
    (folder / "socket").symlink_to(socket_of(cluster))
    for _ in range(2):
        install_commands(folder / "bin", folder / "socket")
    assert cluster.sh(folder / "bin/sinfo", "-h", "-o%D") == "4"


def test_without_a_socket_commands_fail_at_once_as_tools_expect(tmp_path):
    install_commands(tmp_path, tmp_path / "socket")
    result = subprocess.run([tmp_path / "squeue"], capture_output=True, text=True, timeout=30)
    assert result.returncode == 1
    assert result.stderr.startswith("slurm_load_jobs error: Unable to contact slurm controller")
    with pytest.raises(RequestError) as refusal:
        typed.call(tmp_path / "socket", GetCluster())
    assert refusal.value.code == ErrorCode.UNREACHABLE


@pytest.mark.root
def test_identity_comes_from_the_kernel_with_every_group(cluster):
    groups = list(range(70_000, 70_400))
    output = cluster.sh("srun", "id", "-G", uid=ALICE, extra_groups=groups, env={"USER": "root"})
    assert sorted(map(int, output.split())) == [ALICE, *groups]


@pytest.mark.root
def test_an_unprivileged_gateway_serves_only_its_owner(make_cluster):
    cluster = make_cluster(owner=ALICE, nodes=1)
    assert cluster.sh("srun id -u") == str(ALICE)
    result = cluster.run("squeue", "-h", uid=0)
    assert result.returncode == 1
    assert "permission denied" in result.stderr
