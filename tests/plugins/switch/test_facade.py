"""Loading, the order of operations, and the envelope."""

import struct
import subprocess
import sys

import pytest

from batchyard.plugins.registry import PluginError
from batchyard.plugins.switch.envelope import EnvelopeError, unwrap, wrap
from batchyard.plugins.switch.interface import NodeStep, SwitchPlugin
from tests.plugins.switch.builders import Site, install


def plugin_with_id(number):
    return type("Plugin", (SwitchPlugin,), {"id": number})


@pytest.mark.parametrize(
    ("number", "complaint"), [(99, "'own' has the id 99"), (None, "id None"), (104, "share the id 104")]
)
def test_a_bad_id_stops_the_start_only_if_that_plugin_is_loaded(monkeypatch, tmp_path, number, complaint):
    install(monkeypatch, tmp_path, own=plugin_with_id(number))
    Site("none")
    with pytest.raises(PluginError, match=complaint):
        Site("none", load_all=True)


@pytest.mark.parametrize("load_all", [False, True])
def test_a_missing_default_stops_the_start(load_all):
    with pytest.raises(PluginError, match=r"no switch plugin 'myrinet'.*ports"):
        Site("myrinet", load_all=load_all)


@pytest.mark.parametrize(
    ("plugin", "options", "complaint"),
    [
        ("none", {"ports": "1"}, "unknown field `ports`.*options: none"),
        ("ports", {"prots": "1"}, "unknown field `prots`.*ports, portsPerStep"),
        ("ports", {"ports": "80-90"}, "'80-90' is not a range of ports within 1024-65535"),
        ("ports", {"ports": "3000-2000"}, "'3000-2000' is not a range"),
        ("ports", {"ports": "2000-70000"}, "is not a range"),
        ("ports", {"ports": ""}, "is not a range"),
        ("ports", {"ports": 2000, "portsPerStep": 2}, "has only 1"),
        ("ports", {"portsPerStep": 0}, "`portsPerStep`"),
        ("hpe_slingshot", {"vnis": "0-9"}, "range of VNIs"),
        ("hpe_slingshot", {"vnis": 1024, "jobVni": True}, "at least two"),
        ("hpe_slingshot", {"jobVni": "perhaps"}, "`jobVni`"),
        ("hpe_slingshot", {"trafficClasses": "fast"}, "'FAST' is not a traffic class"),
        ("nvidia_imex", {"channelCount": 1}, "`channelCount`"),
        ("nvidia_imex", {"folder": "dev"}, "`folder`"),
    ],
)
def test_bad_options_are_named(plugin, options, complaint):
    with pytest.raises(PluginError, match=f"'{plugin}' refuses its options.*{complaint}"):
        Site(plugin, **options)


def test_none_succeeds_and_does_nothing():
    site = Site("none")
    job = site.job(1)
    step = site.step(job, ["a1", "b"])
    assert site.switch.can_start(job) and not site.switch.serves_batch_steps
    assert site.environment(job, step, A="1") == {"A": "1"}
    site.node("b").step(job, step).clean_up()
    site.node("b").end_job(job)
    site.switch.end_step(job, step, step.nodes)
    assert site.switch.end_job(job)
    assert (job.switch_data, site.switch.save()) == (b"", None)


def test_every_operation_reaches_the_plugin_in_order(monkeypatch, tmp_path):
    calls, callbacks = [], []

    def recording(name, result=None):
        def operation(self, *arguments):
            calls.append(name)
            callbacks.extend(filter(callable, arguments))
            return result

        return operation

    class OnNode(NodeStep):
        prepare, set_up_files, initialise, clean_up = map(recording, ["prepare", "files", "init", "clean"])

        def attach(self, environment, task):
            environment[b"TASK"] = repr(tuple(task)).encode()

    class Own(SwitchPlugin):
        id = 500
        start_job, end_job = recording("start_job", (b"job", False)), recording("end_job", False)
        start_step, end_step = recording("start_step", b"step"), recording("end_step")
        begin_steps, end_steps = recording("begin_steps"), recording("end_steps")
        clean_up_job = recording("clean_up_job")

        def channel(self, job, node):
            return {"b": 7}.get(node)

        def node_step(self, place, step, data):
            calls.append((place.node, place.data, place.channel, data))
            return OnNode()

    install(monkeypatch, tmp_path, own=Own)
    site = Site("own")
    job = site.job(3)
    assert site.settled == []
    callbacks.pop()()
    step, _ = site.step(job, ["a1", "c", "b"]), site.step(job, ["b"])
    assert site.environment(job, step) == {"TASK": "(2, 0, 2, 3, 3)"}
    site.node("c").step(job, step).clean_up()
    site.switch.end_step(job, step, ["c"])
    site.node("c").end_job(job)
    assert not site.switch.end_job(job)
    callbacks.pop()()
    assert site.settled == [3, 3]
    assert calls == [
        "start_job", "begin_steps", "start_step", "start_step",
        ("b", b"job", 7, b"step"), "prepare", "files", "init", ("c", b"job", None, b"step"), "clean",
        "end_step", "clean_up_job", "end_steps", "end_job",
    ]  # fmt: skip


def test_step_data_goes_to_the_plugin_that_made_it_or_is_skipped():
    site = Site("ports")
    job = site.job(1)
    step = site.step(job, ["b"])
    assert Site("none", load_all=True).environment(job, step)["MASTER_ADDR"] == "10.0.0.2"
    assert Site("none").environment(job, step) == {}


def test_the_dispatcher_replaces_another_plugins_step_data_and_ignores_its_state():
    old = Site("ports")
    job = old.job(1)
    step = old.step(job, ["a1", "b"])
    new = Site("hpe_slingshot", old.switch.save(), load_all=True)
    new.switch.recover(job, [step])
    assert step.switch_data == wrap(104, b"")
    new.switch.end_step(job, step, step.nodes)
    assert new.switch.end_job(job)
    assert new.switch.save() == wrap(104, b"0")


def test_a_reader_skips_unwanted_records_and_reads_on():
    assert unwrap(wrap(900, wrap(101, b"decoy")) + wrap(100, b"") + wrap(101, b"x"), {101}) == {101: b"x"}


def test_every_truncation_is_an_error_even_in_a_skipped_record():
    data = wrap(900, b"payload")
    for length in range(1, len(data)):
        with pytest.raises(EnvelopeError, match=r"truncated|lacks"):
            unwrap(data[:length], ())


def test_too_old_a_version_fails_the_step_on_its_node():
    site = Site("ports")
    job = site.job(1)
    step = site.step(job, ["b"])
    step.switch_data = struct.pack("!IHI", 110, 0, 0)
    with pytest.raises(OSError, match="version 0"):
        site.environment(job, step)


def test_the_nodes_side_does_not_import_the_registry():
    program = """if True:
        import sys
        from batchyard.plugins.switch.facade import NodeSwitch
        NodeSwitch(("batchyard.plugins.switch.ports:Ports",), {}, "n1")
        print({"batchyard.plugins.registry", "importlib.metadata", "ctypes"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
