"""slurm.conf, gres.conf and topology.conf, in the forms that sites write."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from batchyard.model.process import RESOURCE_LIMITS
from batchyard.moving import conf_files
from batchyard.moving.conf_files import ConfError
from batchyard.moving.conversion import convert
from tests.harness import BATCHYARD

SITE = Path(__file__).with_name("site")
LEAST = "NodeName=n[1-4] CPUs=4 RealMemory=8000\nPartitionName=p Nodes=ALL\n"


@pytest.fixture(scope="module")
def site():
    return convert(SITE / "slurm.conf")


@pytest.fixture
def read(tmp_path):
    def read(text, **neighbours):
        for name, content in ({"slurm": text} | neighbours).items():
            (tmp_path / f"{name}.conf").write_text(content)
        return convert(tmp_path / "slurm.conf")

    return read


def spec(conversion):
    return yaml.safe_load(conversion.manifest_text)["spec"]


def hardware(conversion):
    return {each.pop("hosts"): each for each in spec(conversion)["nodeSets"] if each.pop("name")}


def test_nodes(site):
    plain = {"cpus": 8, "memory": "64Gi", "sockets": 2}
    gpu, blade = plain | {"features": ["gpu"], "gpus": 2}, {"cpus": 16, "memory": "32Gi", "sockets": 2}
    assert hardware(site) == {
        "c[1-7]": plain,
        "circe-n[040,060,062-063]": plain | {"cpus": 96, "features": ["P100"], "weight": 5, "tmpDisk": "1Gi"},
        "gpu1": gpu,
        "gpu2": gpu
        | {
            "gpus": 3,
            "gpuType": ["t4", "a100", "a100"],
            "gpuDevices": ["/dev/nvidia4", "/dev/nvidia0", "/dev/nvidia1"],
            "gres": {"fpga": 2048},
        },
        "gpu3": gpu | {"gpuType": "titanxp"},
        "rack0_blade0": blade,
        "rack0_blade1,rack1_blade[0-1]": blade | {"minReplicas": 0},
    }


def test_partitions(site):
    batch, gpu, scavenge = site.manifest.spec.partitions
    assert (batch.node_sets, batch.default, batch.priority_tier) == (("c", "circe-n"), True, 10)
    assert (batch.max_minutes, batch.default_minutes, batch.default_memory_per_cpu) == (7200, 30, "2Gi")
    assert (gpu.name, gpu.node_sets, gpu.max_minutes) == ("gpu.x-1", ("gpu", "gpu-2", "gpu-3"), 480)
    assert (gpu.default_memory_per_cpu, gpu.default_memory_per_node) == (None, "10000Mi")
    assert (gpu.exclusive, gpu.allow_accounts, gpu.deny_accounts, gpu.allow_qos) == (
        True,
        ("ml", "phys"),
        (),
        (),
    )
    assert gpu.billing_weights == {"CPU": "1.0", "GRES/gpu": "25.0"}
    assert (len(scavenge.node_sets), scavenge.max_minutes, scavenge.oversubscribe) == (7, 0, 2)
    assert (scavenge.preempt_mode, scavenge.grace_seconds) == ("none", 60)


def test_the_clusters_settings(site):
    assert site.manifest.metadata.name == "lab"
    assert {name: part for name, part in spec(site).items() if name not in ("nodeSets", "partitions")} == {
        "priority": {
            "weights": {"fairShare": 1000, "tres": {"cpu": 10, "gres/gpu": 30}},
            "decayHalfLife": "14-0",
            "calcPeriodSeconds": 600,
            "favorSmall": True,
        },
        "enforcement": {"associations": True, "qos": False, "safe": False},
        "preemption": {"by": "partition", "mode": "suspend", "exemptSeconds": 90},
        "jobs": {"requeue": False, "mailProgram": "/bin/true"},
        "containers": {"epilog": "/etc/slurm/epilog"},
        "healthCheck": {"program": "/usr/sbin/nhc", "intervalSeconds": 600, "nodeState": "idle"},
        "switch": {"options": {"ports": "13000-18000"}},
        "profiles": {"intervalSeconds": 10},
        "timeouts": {"node": 300, "killWait": 45},
        "power": {"suspendProgram": "/opt/off", "resumeProgram": "/opt/on", "idleSeconds": 900},
        "topology": {
            "switches": [
                {"name": "top", "switches": "SW[14,58]"},
                {"name": "SW14", "nodes": "c[1-4]"},
                {"name": "SW58", "nodes": "c[4-9]"},
                {"name": "island", "nodes": "gpu[1-3]"},
            ],
            "maxSwitchWait": 600,
        },
    }


@pytest.mark.parametrize(
    "note",
    [
        "lab_nodes.conf:5: Gres: mps is left out",
        "scontrol update NodeName=gpu3 State=DRAIN",
        "lab_nodes.conf:10: NodeName: it has no RealMemory",
        "later left out, being FUTURE",
        "having no NodeName line: ghost",
        "topology.conf:3: Nodes: left out, having no NodeName line: c[8-9]",
        "Hidden: not carried over",
        "SchedulerParameters: not carried over: defer",
        "MinJobAge: not carried over",
        "slurm.conf:34: Prolog: `containers.prolog` is one program",
        "gres.conf:3: COREs: not carried over",
        "Skipped, being obsolete or a vendor's: FastSchedule, CacheGroups, SlurmGroup",
    ],
)
def test_what_is_not_carried_over_is_listed(site, note):
    assert note in "\n".join(site.notes)


def test_ansible_finds_the_manifests_nodes_in_the_inventory_and_an_edited_one_is_kept(site, tmp_path):
    path = tmp_path / "hosts.yml"
    line = [*BATCHYARD, "import-slurm", SITE / "slurm.conf", "--inventory", path]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert result.stdout == site.manifest_text
    assert "hunter2" not in result.stdout + result.stderr + path.read_text()
    listing = [sys.executable, "-m", "ansible.cli.inventory", "-i", path, "--list"]
    found = json.loads(subprocess.run(listing, input=b"", capture_output=True, check=True).stdout)
    nodes = [name for each in site.manifest.spec.node_sets for name in each.node_names]
    assert sorted(found["batchyard_nodes"]["hosts"]) == sorted(nodes)
    assert found["batchyard_dispatchers"]["hosts"] == ["head1", "head2"]
    assert found["batchyard_database"]["hosts"] == ["db"]
    assert found["_meta"]["hostvars"] == {
        "head1": {"batchyard_address": "10.0.0.1"},
        "gpu1": {"batchyard_address": "10.0.1.1"},
        "gpu2": {"ansible_host": "real2"},
    }
    path.write_text("mine")
    assert "is there already" in subprocess.run(line, capture_output=True, text=True).stderr
    assert path.read_text() == "mine"


def test_files_from_windows_read_like_clean_ones(site, tmp_path):
    for path in shutil.copytree(SITE, tmp_path, dirs_exist_ok=True).iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n"))
    assert convert(tmp_path / "slurm.conf") == site


def test_a_copied_folders_absolute_includes_are_found_beside_it(read):
    conversion = read("SlurmctldHost=a(10.1.1.1)\nInclude /absent/nodes.conf", nodes=LEAST)
    assert list(hardware(conversion)) == ["n[1-4]"]
    assert "there is no /absent/nodes.conf" in conversion.notes[0]
    assert "a:\n          batchyard_address: 10.1.1.1" in conversion.inventory_text
    assert list(hardware(read("include node*.conf"))) == ["n[1-4]"]


def test_a_gres_conf_without_node_names_holds_for_nodes_that_have_gpus(read):
    text = "NodeName=g Gres=gpu:2\n" + LEAST
    found = hardware(read(text, gres="Name=gpu Type=k80 File=/dev/a\nName=gpu Type=k80 File=/dev/b[1-2]"))
    assert (found["g"]["gpuType"], found["g"]["gpuDevices"]) == ("k80", ["/dev/a", "/dev/b1"])
    assert "gpus" not in found["n[1-4]"]


@pytest.mark.parametrize(
    ("line", "section", "fields"),
    [
        ("SchedulerType=sched/builtin", "scheduler", {"plugin": "fifo"}),
        ("SchedulerParameters=bf_continue,bf_max_job_test=900", "scheduler", {"options": {"depth": 900}}),
        ("PriorityType=priority/basic PriorityWeightAge=5", "priority", None),
        (
            "PriorityDecayHalfLife=0 PriorityFlags=MAX_TRES",
            "priority",
            {"decayHalfLife": 0, "billLargest": True},
        ),
        ("PreemptType=preempt/none PreemptMode=OFF", "preemption", None),
        ("PreemptType=preempt/qos", "preemption", {"by": "qos", "mode": "none"}),
        ("AccountingStorageEnforce=all", "enforcement", {"associations": True}),
        ("HealthCheckProgram=/x HealthCheckInterval=0", "healthCheck", None),
        ("SuspendProgram=/x ResumeProgram=/y SuspendTime=-1", "power", None),
        ("PropagateResourceLimitsExcept=CPU,MEMLOCK", "containers", {"nodeLimits": ["CPU", "MEMLOCK"]}),
        ("PropagateResourceLimits=NONE", "containers", {"nodeLimits": list(RESOURCE_LIMITS)}),
        ("PropagateResourceLimits=ALL", "containers", {"nodeLimits": []}),
        ("PriorityWeightTRES=CPU=1,BB/datawarp=2", "priority", {"weights": {"tres": {"cpu": 1}}}),
        (
            "SuspendProgram=/x ResumeProgram=/y SuspendTime=300\nPartitionName=q ResumeTimeout=900",
            "power",
            {"suspendProgram": "/x", "resumeProgram": "/y", "resumeTimeout": 900},
        ),
        ("SwitchType=switch/hpe_slingshot", "switch", {"plugin": "hpe_slingshot"}),
    ],
)
def test_a_setting(read, line, section, fields):
    assert spec(read(f"{LEAST}{line}")).get(section) == fields


def test_select_linear_gives_whole_nodes_and_reserved_hardware_is_taken_off(read):
    found = read("SelectType=select/linear\nNodeName=DEFAULT CoreSpecCount=1 MemSpecLimit=1000\n" + LEAST)
    assert hardware(found) == {"n[1-4]": {"cpus": 3, "memory": "7000Mi"}}
    assert found.manifest.spec.partitions[0].exclusive


@pytest.mark.parametrize(
    "line",
    [
        "AccountingStoragePass hunter2",
        'accountingstoragepass = "hunter2 hunter2=1',
        "AccountingStoragePass=\\\nhunter2",
        "Epilog=/x\\\nJobCompPass=hunter2",
        "JobCompLoc=http://me:hunter2@host/",
        "VendorToken=hunter2",
        "KillWait=hunter2",
    ],
)
def test_no_password_is_shown(read, line):
    try:
        said = repr(read(LEAST + line))
    except ConfError as error:
        said = str(error)
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "there is no NodeName line"),
        ("NodeName=n1", "there is no PartitionName line"),
        (LEAST + "\nour cluster", "slurm.conf:4: expected KEY=VALUE at column 1"),
        (LEAST + "NodeName=x CPUs=many", "slurm.conf:3: CPUs: expected a whole number"),
        (LEAST + "PartitionName=q MaxTime=1h", "slurm.conf:3: MaxTime: '1h' is not a time"),
        (LEAST + "NodeName=x[1-3] NodeAddr=a,b", "NodeAddr: it needs one name for each node"),
        (LEAST + "NodeName=x NodeAddr={{y}}", "is not a host's name or address"),
        (LEAST + "NodeName=x Gres=gpu:4G", "at most 1024 GPUs"),
        (LEAST + "include absent", "slurm.conf:3: there is no file .*absent to include"),
        (LEAST + "include " + "x" * 300, "slurm.conf:3: cannot include x+: File name too long"),
        (LEAST + "include other.conf", "other.conf:1: slurm.conf includes itself"),
        (LEAST + "include empty.conf\n" * conf_files.MAX_FILES, "at most 1000 files"),
        (LEAST + "#" * conf_files.MAX_BYTES, "bytes in all"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_mistake_is_refused_with_its_place(read, text, problem):
    with pytest.raises(ConfError, match=problem):
        read(text, other="include slurm.conf", empty="")


def test_licences(read):
    assert spec(read(f"Licenses=fluent:30,Ansys\n{LEAST}"))["licenses"] == {"fluent": 30, "Ansys": 1}


def test_a_copied_folders_includes_are_found_in_its_subfolders(read, tmp_path):
    (tmp_path / "pcluster").mkdir()
    (tmp_path / "pcluster" / "nodes.conf").write_text(LEAST)
    assert list(hardware(read("include /absent/etc/pcluster/nodes.conf"))) == ["n[1-4]"]


def test_what_no_manifest_can_hold_is_listed_and_the_rest_comes_over(read):
    found = read(
        'NodeName=g RealMemory=9 Features="ib,a b" Gres=gpu:a100:1,gpu:a100_1g.10gb:7\n'
        'PartitionName=p Nodes=g TRESBillingWeights="CPU=1,fs/disk=2,License/x=1,GRES/gpu:a100=2"\n'
        "PriorityWeightTRES=GRES/fpga=3",
        plugstack="required spank_pyxis.so",
    )
    assert hardware(found)["g"] == {
        "cpus": 1,
        "memory": "9Mi",
        "features": ["ib"],
        "gpus": 1,
        "gpuType": "a100",
    }
    assert found.manifest.spec.partitions[0].billing_weights == {"CPU": "1", "GRES/gpu:a100": "2"}
    lost = "name them: a b", "a100_1g.10gb is left out", "over: fs/disk", "no License/x", "no gres/fpga"
    for note in *lost, "plugstack.conf: not read":
        assert note in "\n".join(found.notes)


@pytest.mark.parametrize(
    ("plugin", "text", "root"),
    [
        ("tree", "SwitchName=MF0;a/U1 Nodes=n[1-2]\nSwitchName=top Switches=MF0;a/U1", "top"),
        ("block", "BlockName=MF0_a_U1 Nodes=n[1-2]\nBlockSizes=2", "all-blocks"),
    ],
)
def test_a_fabrics_own_names_and_blocks_become_switches(read, plugin, text, root):
    assert spec(read(f"TopologyPlugin=topology/{plugin}\n{LEAST}", topology=text))["topology"] == {
        "switches": [{"name": "MF0_a_U1", "nodes": "n[1-2]"}, {"name": root, "switches": "MF0_a_U1"}]
    }
