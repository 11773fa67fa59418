import builtins
from concurrent.futures import ThreadPoolExecutor

import pytest

from batchyard.plugins import registry
from batchyard.plugins.sched.interface import Scheduler

MODULE = """
import builtins, time
from batchyard.plugins.sched.fifo import Fifo
builtins.site_plugin_imports.append(1)
time.sleep(0.05)
class Whole(Fifo): pass
class Partial:
    def add(self, candidate): pass
"""


@pytest.fixture(scope="module", autouse=True)
def site_plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    (folder / "site_sched.py").write_text(MODULE)
    (folder / "site_sched-1.dist-info").mkdir()
    (folder / "site_sched-1.dist-info/METADATA").write_text("Name: site-sched\nVersion: 1\n")
    points = "[batchyard.sched]\nwhole=site_sched:Whole\npartial=site_sched:Partial\nbroken=absent:Plugin\n"
    (folder / "site_sched-1.dist-info/entry_points.txt").write_text(points)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(builtins, "site_plugin_imports", [], raising=False)
        yield


def test_racing_callers_get_one_plugin_loaded_once():
    with ThreadPoolExecutor(8) as pool:
        loaded = set(pool.map(lambda _: registry.load("sched", "whole", Scheduler), range(8)))
    assert ([plugin.__name__ for plugin in loaded], builtins.site_plugin_imports) == (["Whole"], [1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "there is no sched plugin 'absent'; installed: .*fifo"),
        ("partial", "'partial' lacks the operation 'remove'"),
        ("broken", "'broken' cannot be loaded: ModuleNotFoundError"),
    ],
)
def test_a_missing_plugin_or_operation_is_named(name, message):
    with pytest.raises(registry.PluginError, match=message):
        registry.load("sched", name, Scheduler)
