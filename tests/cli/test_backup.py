from tests.harness import BATCHYARD


def test_a_backup_of_a_running_cluster_is_restored_with_its_queue_held(make_cluster):
    old, new = make_cluster(nodes=1), make_cluster(nodes=1, up=False)
    done = old.submit("--wait", "--wrap", "true")
    waiting = old.submit("--begin=now+1hour", "--wrap", "true")
    copy = old.cwd / "copy.db"
    old.sh(*BATCHYARD, "backup", copy, env={"BATCHYARD_DATABASE": f"sqlite:///{old.dir}/store/batchyard.db"})
    assert copy.stat().st_mode & 0o777 == 0o600
    assert "`batchyard down` first" in old.batchyard("restore", copy).stderr
    assert "must lie outside" in old.batchyard("backup", old.dir / "store/batchyard.db").stderr
    assert "there is no store" in new.batchyard("backup", copy).stderr
    assert "not a database" in new.batchyard("restore", old.dir / "cluster.yaml").stderr

    new.batchyard("restore", copy, "--next-job-id", 500_000, check=True)
    new.up()
    assert new.sh("squeue -h -o '%i %r'") == f"{waiting} JobHeldAdmin"
    assert new.sh(f"sacct -nPX -j {done} -o State") == "COMPLETED"
    assert new.submit("--wait", "--wrap", "true") == 500_000
