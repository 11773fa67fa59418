import pytest

from batchyard.model.manifest_reader import ManifestError, read_manifest

CLEAN = """\
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata: {name: site}
spec:
  nodeSets:
    - {name: n, replicas: 2, cpus: 8, memory: 16Gi}
    - {name: gpu, hosts: ["g[01-02]", big], cpus: 4, memory: 4Gi, gpus: 2}
  partitions:
    - name: main
      nodeSets: [n, gpu]
      maxTime: 12:00:00
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def test_names_and_defaults():
    spec = read_manifest(CLEAN.encode()).spec
    assert [each.node_names for each in spec.node_sets] == [["n1", "n2"], ["g01", "g02", "big"]]
    (main,) = spec.partitions
    assert (spec.default_partition, main.default_minutes, spec.memory_per_cpu(main)) == ("main", 720, 1024)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n".encode(),
        CLEAN.replace("cpus: 8", 'cpus: "8"').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    assert read_manifest(data) == read_manifest(CLEAN.encode())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicas", "replica", r"unknown field `replica` - at `spec.nodeSets\[0\]`"),
        ("16Gi", "'16'", r"with a unit.*spec.nodeSets\[0\].memory"),
        ("cpus: 8", "cpus: 0", r"spec.nodeSets\[0\].cpus"),
        ("cpus: 8", "cpus: 8, cpus: 9", "line 6: `cpus` is given twice"),
        ("replicas: 2, ", "", "either replicas or hosts"),
        ("big", "n1", "'n1' is named twice"),
        ("big", "dispatcher", "is reserved"),
        ("big", "../x", "not a valid node name"),
        ("01-02", "1-9999999999", "at most 100000 hosts"),
        ("[n, gpu]", "[n, cpu]", r"no node set 'cpu' - at `spec.partitions\[0\].nodeSets`"),
        ("12:00:00", "soon", r"spec.partitions\[0\].maxTime"),
        ("12:00:00", "5\n      defaultTime: 10", "longer than maxTime"),
        ("maxTime: 12:00:00", "billingWeights: {gres/gpus: 1}", r"no gres/gpus; it has gres/gpu - .*Weights"),
        ("maxTime: 12:00:00", "billingWeights: {GRES/GPU: 1, license/x: 1}", "has no license/x"),
        ("spec:", "spec:\n  priority: {weights: {tres: {'gres/gpu:t4': 1}}}", "no gres/gpu:t4.*weights.tres"),
        ("name: site", "name: my site", "a name of up to 63 letters.*metadata.name"),
        ("BatchCluster", "batchcluster", "must be BatchCluster"),
        ("  nodeSets:\n", "\tnodeSets:\n", "line 5"),
        (CLEAN, "", "found 0 YAML documents"),
        (CLEAN, BOMB, "expands to more than"),
        (CLEAN, "[" * 5000, "nested more than"),
        (CLEAN, "#" * (2 << 20), "at most 1048576 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(ManifestError, match=message):
        read_manifest(CLEAN.replace(old, new).encode())
