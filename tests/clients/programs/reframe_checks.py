import reframe
import reframe.utility.sanity as sanity
from reframe.core.builtins import run_before, sanity_function


class Ranks(reframe.RunOnlyRegressionTest):
    valid_systems = ["peer"]
    valid_prog_environs = ["builtin"]
    executable = "printenv"
    executable_opts = ["SLURMD_NODENAME"]
    time_limit = "5m"

    @sanity_function
    def ran_where_expected(self):
        return sanity.assert_eq(sanity.sorted(sanity.extractall(r"^n\d$", self.stdout)), self.nodes)


@reframe.simple_test
class Pinned(Ranks):
    num_tasks = 4
    num_tasks_per_node = 2
    num_cpus_per_task = 2
    nodes = ["n2", "n2", "n3", "n3"]

    @run_before("run")
    def pin(self):
        self.job.pin_nodes = ["n2", "n3"]


@reframe.simple_test
class OnEveryNode(Ranks):
    """With no task count, ReFrame reads the nodes from scontrol."""

    num_tasks = 0
    num_tasks_per_node = 1
    nodes = ["n1", "n2", "n3", "n4"]
