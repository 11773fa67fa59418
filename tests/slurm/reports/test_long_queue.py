"""Listings of a queue that takes several pages, and more text than is sent at once."""

import re

from batchyard import Client, JobRequest

JOBS = 4500


def test_a_long_queue_is_listed_whole_and_in_order(make_cluster):
    cluster = make_cluster(nodes=1, priority={"weights": {"jobSize": 1000}})
    cluster.sh("scontrol update PartitionName=main State=DOWN")
    array = cluster.submit("--array=1-3", "--wrap", "true")
    early = cluster.submit(f"--dependency=afterok:{array}", "--wrap", "true")
    requests = (
        JobRequest("true", name=f"n{number % 7}", cpus_per_task=1 + number % 3) for number in range(JOBS)
    )
    ids = Client(cluster.dir).submit_many(requests)
    late = cluster.submit(f"--dependency=afterok:{array}", "--wrap", "true")
    cluster.sh(f"scontrol update JobId={array}_2 Comment=apart")

    by_name = sorted(enumerate(ids), key=lambda pair: (pair[0] % 7, -pair[1]))
    assert cluster.sh("squeue -h -o '%j %i %E' -S j,-i").splitlines() == [
        *(f"n{number % 7} {id} (null)" for number, id in by_name),
        *(f"wrap {id} afterok:{array}_*(unfulfilled)" for id in (late, early)),
        f"wrap {array}_[1-3] (null)",
    ]
    shown = re.findall(r"^JobId=(\d+) ", cluster.sh("scontrol show job"), re.MULTILINE)
    assert list(map(int, shown)) == [array, early, *ids, late, late + 1]
    by_size = sorted(enumerate(ids), key=lambda pair: -(pair[0] % 3))
    listed = map(int, cluster.sh("sprio -h -o %i -S -J").split())
    assert [id for id in listed if early < id < late] == [id for _, id in by_size]
