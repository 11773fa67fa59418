"""examples/switch_plugin, found through the entry point that its pyproject.toml declares."""

import shutil
import tomllib

from tests.harness import REPOSITORY, eventually
from tests.plugins.switch.builders import declare

EXAMPLE = REPOSITORY / "examples/switch_plugin"


def test_a_sites_plugin_starts_and_ends_jobs_by_callback_across_restarts(make_cluster, tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    for module in project["tool"]["hatch"]["build"]["targets"]["wheel"]["include"]:
        shutil.copy(EXAMPLE / module, tmp_path)
    declare(tmp_path, "batchyard_pkeys", project["project"]["entry-points"]["batchyard.switch"])
    cluster = make_cluster(up=False, nodes=2, environment={"PYTHONPATH": str(tmp_path)})
    folder = cluster.cwd
    # A verb fails, and so is tried again, while a file of its name exists.
    program = cluster.script(f"cd {folder}", 'echo "$*" >>calls', '[ ! -e "$1" ]', name="fabric")
    for name in "create", "delete", "calls":
        (folder / name).touch()
    cluster.up(switch={"plugin": "pkeys", "options": {"program": str(folder / program), "keys": 1}})

    def calls():
        return (folder / "calls").read_text().splitlines()

    wrap = "printenv UCX_IB_PKEY; srun printenv UCX_IB_PKEY"
    first, second = (cluster.submit("-N2", "--wrap", wrap) for _ in range(2))
    eventually(lambda: "create 0x1 n1 n2" in calls())
    cluster.kill("dispatcher")
    assert (cluster.state(first), cluster.state(second)) == ("CONFIGURING", "PENDING")
    assert not (folder / f"slurm-{first}.out").exists()

    (folder / "create").unlink()
    eventually(lambda: "delete 0x1" in calls())
    assert {"flush 0x1 n1", "flush 0x1 n2"} <= set(calls())
    cluster.kill("dispatcher")
    assert (cluster.state(first), cluster.state(second)) == ("COMPLETING", "PENDING")

    (folder / "delete").unlink()
    for job in first, second:
        assert cluster.wait(job) == "COMPLETED"
        assert cluster.output(job).split() == ["0x1"] * 3
