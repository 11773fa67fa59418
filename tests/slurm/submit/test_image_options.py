"""The --container-* options, on a cluster that runs no images."""

import pytest

from batchyard.model.image import Mount, read_mounts, read_source
from tests.harness import eventually


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("ubuntu:22.04", "docker://ubuntu:22.04"),
        ("nvcr.io#nvidia/pytorch:24.01-py3", "docker://nvcr.io/nvidia/pytorch:24.01-py3"),
        ("docker://host:5000#a/b@sha256:12", "docker://host:5000/a/b@sha256:12"),
        ("oras://host/a.sif", "oras://host/a.sif"),
        ("./a b", "/work/a b"),
        ("../a+b.sqsh", "/work/../a+b.sqsh"),
        ("-a.sif", "/work/-a.sif"),
        ("root/", "/work/root"),
        ("oci-archive:a.tar", "oci-archive:/work/a.tar"),
        ("NONE", ""),
    ],
)
def test_an_image_is_read_as_pyxis_or_apptainer_spells_it(text, source):
    assert read_source(text, "/work") == source


def test_mounts_are_read_as_pyxis_spells_them():
    assert read_mounts("/a, ./b:/c:ro+rbind,/d:ro,", "/work") == (
        Mount("/a", "/a"),
        Mount("/work/b", "/c", read_only=True),
        Mount("/d", "/d", read_only=True),
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--container-image=--fakeroot", "not an image's name"),
        ("--container-image=instance://mine", "the kinds of address"),
        ("--container-image=me@host#a", "registry login"),
        ("--container-image=$'/a\\nb'", "control character"),
        ("--container-mounts=/a", "needs --container-image"),
        ("--container-image=a --container-mounts=/a:b", "'b' is not an absolute path"),
        ("--container-image=a --container-mounts=/a:/b:suid", "'suid' is not a flag"),
        ("--container-image=a --container-env=A=b", "names of"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(cluster, options, cause):
    result = cluster.run(f"sbatch {options} --wrap true")
    assert result.returncode and cause in result.stderr


def test_where_no_node_can_run_images_a_job_is_refused_with_the_reason(make_cluster):
    cluster = make_cluster(nodes=1, images={"options": {"program": "/no/apptainer"}})
    for line in "sbatch {} --wrap true", "srun {} true", "salloc {} true", "salloc srun {} true":
        result = cluster.run(line.format("--container-image=ubuntu"))
        assert result.returncode and "/no/apptainer is not installed" in result.stderr, line
    assert "nor its job has" in cluster.run("salloc srun --container-mounts=/a true").stderr
    (cluster.root / "apptainer").write_text("#!/bin/sh\necho no user namespaces >&2; exit 1")
    (cluster.root / "apptainer").chmod(0o755)
    cluster.apply(images={"options": {"program": str(cluster.root / "apptainer")}})
    eventually(lambda: "on n1, no user namespaces" in cluster.run("srun --container-image=a true").stderr)
