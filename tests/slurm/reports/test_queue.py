"""squeue and `scontrol show job`, beyond what the recorded cases compare with Slurm."""

import csv
import json
import os
import time

import pytest
import yaml

from tests.harness import eventually

US = "\x1f"
ON_DEMAND = (
    "Account JobID BatchHost MinCpus NumCPUs MinTmpDisk NumNodes EndTime Dependency Feature ArrayJobID "
    "GroupName GroupID OverSubscribe Sockets JobArrayID Cores Name Threads Comment ArrayTaskID TimeLimit "
    "TimeLeft MinMemory TimeUsed ReqNodes NodeList Command Contiguous QOS Partition PriorityLong Reason "
    "StartTime StateCompact State UserName UserID Reservation SubmitTime WCKey Licenses ExcNodes CoreSpec "
    "Nice SchedNodes SCT WorkDir tres-alloc tres-per-node"
)


def test_open_ondemand_gets_every_field_unpadded(cluster):
    job = cluster.submit("-H", "--mem=2G", "-x", "n4", "--wrap", "true")
    names = ON_DEMAND.split()
    fields = "".join(f"{name}:{US}," for name in names)
    result = cluster.run(
        "squeue", "--all", "--states=all", "--noconvert", "-O", fields, "-j", job, "-M", "peer"
    )
    row = result.stdout.partition(US + "\n")[2].removesuffix(US + "\n")
    found = dict(zip(names, row.split(US), strict=True))
    assert result.stderr == ""
    assert [found[name] for name in ("Account", "JobArrayID", "MinMemory", "ExcNodes", "NodeList")] == [
        "(null)" if os.getuid() else "root", str(job), "2048M", "n4", "",
    ]  # fmt: skip


def test_the_polling_lines_of_workflow_tools_find_the_job(cluster):
    job = cluster.submit("-H", "-J", "polled", "--wrap", "true")
    for line, words in {
        'squeue --noheader -o "%i %t" -t all -p main -u $(id -un)': f"{job} PD",
        "squeue --noheader -o '%i %t' -t all --only-job-state": f"{job} PD",
        "squeue '--format=%i|%T' --states=all --noheader --name polled": f"{job}|PENDING",
        f"squeue --clusters=peer --noheader --format='%i %t' --job '{job},99999999'": f"{job} PD",
        "squeue -O JobArrayID,StateCompact,Reason -t all --me": f"{job} PD JobHeldUser",
        "squeue --me -o %i -h -r -t all": f"{job}",
        f"squeue -h -j {job} -o '%%i|%%T|%%N|%%r'": f"{job}|PENDING||JobHeldUser",
        "squeue -a -r -h '-o %A,%T,%r' --states=all": f"{job},PENDING,JobHeldUser",
        "squeue -a -r -h -o%P --states=PENDING": "main",
    }.items():
        assert words.split() in [row.split() for row in cluster.sh(line).splitlines()], line


def test_quoted_fields_read_as_csv(cluster):
    job = cluster.submit("-H", "-J", "a, b", "--wrap", "true")
    rows = list(csv.DictReader(cluster.sh("squeue", "--me", "-o", '"%i","%j","%b"').splitlines()))
    assert rows == [{"JOBID": str(job), "NAME": "a, b", "TRES_PER_NODE": "N/A"}]


def test_names_and_suffixes_stay_text(cluster):
    cluster.submit("-H", "-J", "%s {0} é", "--wrap", "true")
    assert cluster.sh("squeue", "-h", "-O", "Name:9%d{},StateCompact:") == "%s {0} é %d{}PD"


def test_an_empty_list_of_ids_matches_nothing(cluster):
    cluster.submit("-H", "--wrap", "true")
    assert cluster.sh("squeue", "-h", "-j", "") == ""


def test_a_changed_task_rejoins_its_array_when_it_waits_for_the_same_reason(cluster):
    job = cluster.submit("--array=1-5", "-b", "now+1hour", "--wrap", "true")
    cluster.sh(f"scontrol hold {job}_3")
    assert cluster.sh("squeue -h -S i -o %i").split() == [f"{job}_3", f"{job}_[1-2,4-5]"]
    cluster.sh(f"scontrol release {job}_3")
    assert cluster.sh("squeue -h -o %i") == f"{job}_[1-5]"
    assert len(cluster.sh("squeue -h --array-unique").splitlines()) == 2


def test_a_report_of_many_megabytes_arrives_whole(cluster):
    job = cluster.submit("-H", "--array=1-20000", "--wrap", "true")
    rows = cluster.sh("squeue", "-h", "-r", "-o", "%500i").split()
    assert rows == [f"{job}_{index}" for index in range(1, 20001)]


@pytest.mark.parametrize(
    "command",
    [
        ["squeue", "-o", "%99999999999999999999i"],
        ["squeue", "-o", "%i" * 2000],
        ["squeue", "-O", "Name:10001"],
        ["sinfo", "-o", "%N" + "x" * 20000],
        ["sacct", "-o", "JobID%-4000000000"],
        ["sacct", "-o", ",".join(["all"] * 100)],
        ["sacct", "-P", "--delimiter", "x" * 20000],
    ],
    ids=lambda command: " ".join(command)[:30],
)
def test_a_format_that_could_exhaust_memory_is_refused(cluster, command):
    result = cluster.run(*command)
    assert (result.returncode, result.stdout) == (1, "")
    assert "at most 1000 fields" in result.stderr


def test_iteration_prints_each_round_as_it_comes(cluster):
    watcher = cluster.start("squeue", "-h", "-i", "1", "-o", "%j")
    assert watcher.stdout.readline() == "\n"
    cluster.submit("-H", "-J", "later", "--wrap", "true")
    eventually(lambda: watcher.stdout.readline() == "later\n")


def test_times_follow_the_zone_and_format_of_the_user(cluster):
    cluster.submit("-b", "2036-07-01T12:00", "-t", "90", "--wrap", "true", env={"TZ": "UTC"})
    times = cluster.sh("squeue", "-h", "-o", "%S %e", env={"TZ": "XYZ-2", "SLURM_TIME_FORMAT": "%H:%M"})
    assert times == "14:00 15:30"


def test_a_running_job_counts_down_from_its_limit(cluster):
    job = cluster.submit("-t", "60", "--wrap", "sleep 600")
    cluster.wait_running(job)
    start, end, used, left = cluster.sh("squeue -h -o '%S %e %M %L'", env={"SLURM_TIME_FORMAT": "%s"}).split()

    def seconds(text):
        return sum(int(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))

    assert int(end) - int(start) == seconds(used) + seconds(left) == 3600
    assert abs(int(start) + seconds(used) - time.time()) < 60


def test_json_and_yaml_say_the_same_in_every_command(cluster):
    job = cluster.submit("-N2", "-n3", "-w", "n[1-2]", "-J", 'say "hi"\n', "--wrap", "sleep 600")
    cluster.wait_running(job)
    document = json.loads(cluster.sh(f"squeue --json -j {job}"))
    assert document == yaml.safe_load(cluster.sh(f"squeue --yaml -j {job}"))
    assert document == json.loads(cluster.sh(f"scontrol show job {job} --json"))
    (found,) = document["jobs"]
    assert (found["name"], found["job_state"], found["nodes"]) == ('say "hi"\n', "RUNNING", "n[1-2]")
    assert [len(node["sockets"]) for node in found["job_resources"]["allocated_nodes"]] == [2, 1]
    for option, read in (("--json", json.loads), ("--yaml", yaml.safe_load)):
        assert read(cluster.sh("squeue", option, "-n", "nothing"))["jobs"] == []


def test_a_step_is_found_by_name_and_shows_its_ports(cluster):
    job = cluster.submit(
        "--exclusive", "--wrap", "srun -n1 -J inner sh -c 'echo $SLURM_STEP_RESV_PORTS; sleep 600'"
    )
    cluster.wait_file(f"slurm-{job}.out")
    ports = eventually(lambda: cluster.output(job).strip())
    assert cluster.sh("squeue -h -s -n inner -O StepID,ResvPort").split() == [f"{job}.0", ports]
    assert f"ResvPorts={ports}\n" in cluster.sh(f"scontrol show step {job}.0")
    assert cluster.sh("squeue -h -O NumCPUs,NumTasks").split() == ["8", "1"]
