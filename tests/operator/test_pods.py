import msgspec
import pytest
import yaml

from batchyard.model.kubernetes import Group, Kubernetes, User
from batchyard.model.manifest_reader import ManifestError
from batchyard_operator.cluster import names, objects, pods, spec
from batchyard_operator.context import Options
from batchyard_operator.pod.accounts import Accounts
from tests.harness import REPOSITORY

OPTIONS = Options("batchyard:1", "IfNotPresent", [], None, "batchyard", "cluster.local", True)
SET = {"name": "n", "replicas": 1, "cpus": 4, "memory": "10Gi"}


def plan(node_set=(), **sections):
    body = yaml.safe_load((REPOSITORY / "examples/kubernetes/cluster.yaml").read_text())
    body["metadata"]["namespace"] = "space"
    body["spec"] = {"nodeSets": [SET | dict(node_set)], "partitions": [{"name": "p", "nodeSets": ["n"]}]}
    body["spec"] |= sections
    return names.Plan("uid", spec.read(body), OPTIONS)


def node_pod(made):
    return pods.node(made, made.manifest.spec.node_sets[0], "n1")


def revision(made):
    return node_pod(made)["metadata"]["annotations"][names.REVISION]


def test_a_node_reserves_its_hardware_and_some_memory_beyond():
    container = node_pod(plan({"gpus": 2}))["spec"]["containers"][0]
    limits = {"memory": "11776Mi", "nvidia.com/gpu": "2"}
    assert container["resources"] == {"limits": limits, "requests": {"cpu": "4"}}
    assert "privileged" not in container["securityContext"]
    assert node_pod(plan(containers={"plugin": "cgroup"}))["spec"]["containers"][0]["securityContext"][
        "privileged"
    ]


def test_a_template_chooses_resources_but_cannot_hand_jobs_a_token():
    given = {"image": "rocm", "resources": {"limits": {"amd.com/gpu": 2, "cpu": 5}}}
    template = {"spec": {"automountServiceAccountToken": True, "containers": [given, {"name": "side"}]}}
    pod = node_pod(plan({"gpus": 2, "template": template}))["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"amd.com/gpu": 2, "cpu": 5, "memory": "11776Mi"}
    assert pod["containers"][1] == {"name": "side"}
    assert pod["initContainers"][0]["image"] == OPTIONS.image
    assert pod["automountServiceAccountToken"] is False


def test_only_what_is_in_a_pod_replaces_it():
    same = plan({"replicas": 9}, kubernetes={"users": [{"name": "ann", "uid": 7}]}, timeouts={"killWait": 99})
    assert revision(plan()) == revision(same) != revision(plan({"memory": "11Gi"}))


def test_users_are_not_shown_templates():
    template = {"spec": {"containers": [{"env": [{"name": "TOKEN", "value": "hush"}]}]}}
    made = plan({"template": template}, kubernetes={"login": {"replicas": 1, "template": template}})
    assert b"hush" not in msgspec.json.encode(objects.settings_files(made))


@pytest.mark.parametrize(
    ("node_set", "sections", "words"),
    [
        ({"replicas": None, "hosts": "Gpu_[1-2]"}, {}, "'Gpu_1' cannot name a pod"),
        ({"template": {"containers": []}}, {}, r"unknown field `containers`.*nodeSets\[0\].template"),
        ({"template": {"spec": {"containers": "x"}}}, {}, "in `spec.containers`"),
        ({"template": {"spec": {"containers": [{"command": ["sh"]}]}}}, {}, "command is Batchyard's"),
        ({"template": {"spec": {"containers": [{"resources": {"limits": 1}}]}}}, {}, "resources.limits"),
        ({}, {"power": {"resumeProgram": "/bin/wake"}}, "give no programs"),
        ({}, {"kubernetes": {"memoryHeadroom": "5"}}, "memoryHeadroom"),
        ({}, {"kubernetes": {"users": [{"name": "ann", "uid": 65000}]}}, "two users have the uid 65000"),
        ({}, {"kubernetes": {"groups": [{"name": "g", "gid": 9, "members": ["x"]}]}}, "no user 'x'"),
    ],
)
def test_a_spec_that_cannot_run_on_kubernetes_is_refused(node_set, sections, words):
    with pytest.raises(ManifestError, match=words):
        plan(node_set, **sections)


def test_declared_users_displace_an_images_own_and_can_be_removed(tmp_path):
    image = "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\n"
    (tmp_path / "passwd").write_text(image)
    (tmp_path / "group").write_text("root:x:0:\nubuntu:x:1000:\n")
    accounts = Accounts(tmp_path)
    settings = Kubernetes(users=(User("ann", 1000),), groups=(Group("crew", 7, ("ann",)),), job_user="ann")
    accounts.declare(settings)
    assert (tmp_path / "passwd").read_text().splitlines()[1] == "ann:*:1000:1000::/home/ann:/bin/bash"
    assert {"ann:*:1000:", "crew:*:7:ann"} < set((tmp_path / "group").read_text().splitlines())
    assert settings.identity("ann").groups == (7, 1000)
    accounts.declare(Kubernetes())
    assert (tmp_path / "passwd").read_text().startswith(image)


KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA== ann@laptop"


def with_key(key, **settings):
    return plan(
        kubernetes={"login": {"replicas": 1}, "users": [{"name": "a", "uid": 7, "sshKeys": [key]}]} | settings
    )


def test_pods_run_sshd_and_sssd_only_where_they_are_needed():
    def extras(made):
        every = pods.login(made), node_pod(made), pods.dispatcher(made)
        return [
            " ".join(w for w in p["spec"]["containers"][0]["command"] if w.startswith("--ss")) for p in every
        ]

    assert extras(plan()) == ["", "", ""]
    assert extras(with_key(KEY)) == ["--sshd", "", ""]
    assert extras(with_key(KEY, sssdSecret="s")) == ["--sssd --sshd", "", "--sssd"]
    assert extras(with_key(KEY, ssh={"nodes": True})) == ["--sshd", "--sshd", ""]


def test_a_key_is_one_public_key_however_it_was_pasted():
    for key in f" {KEY}\r\n", f'from="10.0.0.0/8" {KEY}', KEY.rpartition(" ")[0]:
        assert with_key(key).manifest.spec.kubernetes.has_ssh
    for key in f"{KEY}\n{KEY}", "-----BEGIN OPENSSH PRIVATE KEY-----", "~/.ssh/id.pub", "", KEY + "x" * 9000:
        with pytest.raises(ManifestError, match=r"one line.*users\[0\].sshKeys"):
            with_key(key)
