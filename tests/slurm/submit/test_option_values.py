import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import constraint
from batchyard.model.errors import RequestError
from batchyard.model.job import Condition, Dependency, EarlySignal
from batchyard.model.step import CpuBinding, Program
from batchyard.slurm import compatibility
from batchyard.slurm.session import CommandError
from batchyard.slurm.submit import hardware_values, values
from batchyard.slurm.submit.multiprog import read_programs
from batchyard.slurm.submit.resources import host_file_names
from batchyard.slurm.submit.table import SALLOC, SBATCH, SRUN
from batchyard.slurm.times import Clock, parse_time
from tests.harness import REPOSITORY

NOW = 1_720_000_000  # Wednesday 2024-07-03T09:46:40 UTC


@pytest.fixture
def frozen(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


@pytest.mark.parametrize(
    ("text", "ahead", "past"),
    [
        ("now+90", "2024-07-03T09:48:10", "2024-07-03T09:48:10"),
        ("now-2Days", "2024-07-01T09:46:40", "2024-07-01T09:46:40"),
        ("8:00", "2024-07-04T08:00:00", "2024-07-03T08:00:00"),
        ("12:30 AM", "2024-07-04T00:30:00", "2024-07-03T00:30:00"),
        ("teatime", "2024-07-03T16:00:00", "2024-07-03T16:00:00"),
        ("tomorrow", "2024-07-04T00:00:00", "2024-07-04T00:00:00"),
        ("01/20", "2025-01-20T00:00:00", "2024-01-20T00:00:00"),
        ("1224", "2024-12-24T00:00:00", "2023-12-24T00:00:00"),
        ("02/29/28-10:00", "2028-02-29T10:00:00", "2028-02-29T10:00:00"),
    ],
)
def test_a_time_without_a_date_or_year_is_the_nearest_one(frozen, text, ahead, past):
    utc = {"TZ": "UTC"}
    assert Clock(utc)(parse_time(text, utc)) == ahead
    assert Clock(utc)(parse_time(text, utc, past=True)) == past


@pytest.mark.parametrize("text", ["", "soon", "25:00", "2024-02-30", "now+1fortnight", "now+9999999999weeks"])
def test_a_malformed_time_is_an_error(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(text, {})


@pytest.mark.parametrize(
    ("zone", "pattern", "expected"),
    [
        ("JST-9", "", "2024-07-03T18:46:40"),
        ("EST5EDT,M3.2.0,M11.1.0", "%H %Z", "05 EDT"),
        ("<+03>-3", "%s %%s", f"{NOW} %s"),
        ("UTC", "relative", "09:46:40"),
        ("UTC", "%99999999Y", "2024-07-03T09:46:40"),
        ("../../../etc/hostname", "%H", "09"),
    ],
)
def test_times_are_shown_in_the_users_zone_and_format(frozen, zone, pattern, expected):
    assert Clock({"TZ": zone, "SLURM_TIME_FORMAT": pattern})(NOW) == expected


def test_a_zone_file_outside_the_database_is_not_read(tmp_path):
    header = b"TZif" + bytes(32) + b"\0\0\0\1\0\0\0\4"
    (tmp_path / "east").write_bytes(header + (3600).to_bytes(4) + b"\0\0ONE\0")
    assert Clock({"TZ": f":{tmp_path}/east"})(NOW) == "2024-07-03T09:46:40"


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (values.mebibytes, "4Gb", 4096),
        (values.mebibytes, "1025K", 2),
        (values.early_signal, "B:sigusr2@30", EarlySignal(12, 30, True)),
        (values.early_signal, "15", EarlySignal(15, 60, False)),
        (hardware_values.gres, "gres:gpu:2", {"gpu": 2}),
        (
            hardware_values.gres,
            "gpu:Tesla-V100:1,tmp:100G,fpga",
            {"gpu:Tesla-V100": 1, "tmp": 100 << 30, "fpga": 1},
        ),
        (hardware_values.gres, "gpu:1g.5gb", {"gpu:1g.5gb": 1}),
        (hardware_values.gres, "gpu:2080:2", {"gpu:2080": 2}),
        (hardware_values.gpus, "a100,v100:2", {"gpu:a100": 1, "gpu:v100": 2}),
        (hardware_values.switches, "2@1:30", (2, 90)),
        (values.distribution, "cyclic:block", ("cyclic", None, False)),
        (values.cpu_binding, "q", None),
        (values.cpu_binding, "v,map_cpu:0x10,2*2", CpuBinding("map_cpu", ((16,), (2,), (2,)), True)),
        (values.cpu_binding, "mask_cpu:0x3,c", CpuBinding("mask_cpu", ((0, 1), (2, 3)))),
        (
            values.dependency,
            "after:1+5:2_3?AfterOK:4_*",
            Dependency(
                (Condition("after", 1, None, 5), Condition("after", 2, 3), Condition("afterok", 4)), True
            ),
        ),
    ],
)
def test_values_are_read_in_all_their_spellings(read, text, expected):
    assert read(text) == expected


_PIECES = [
    *"0159:,?@%-+_*=[]()&| kG\N{SUPERSCRIPT TWO}\udcff",
    "gpu",
    "after",
    "map_cpu:",
    "mask_cpu:",
    "mask_gpu:",
    "plane=",
    "9" * 20,
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=7).map("".join))
def test_no_value_fails_in_any_way_but_a_refusal(text):
    readers = "mebibytes node_range early_signal array dependency distribution cpu_binding mail_events"
    names = ("gres", "gpus", "gpu_binding", "switches", "node_shape")
    others = (getattr(hardware_values, name) for name in names)
    for read in *(getattr(values, name) for name in readers.split()), *others, constraint.parse:
        with suppress(ValueError, RequestError):
            read(text)
    with suppress(ValueError):
        assert parse_time(text, {}) >= 0


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_multi_prog_and_host_files_are_read_however_they_were_saved(line_end):
    def saved(*lines):
        return b"\xef\xbb\xbf" + line_end.join(lines)

    programs = read_programs(saved(b"# ranks", b" 0,2\tone 'a b' ", b"", b"* two"), "conf", 4, (b"x",))
    assert programs == (Program((b"one", b"a b", b"x"), (0, 2)), Program((b"two", b"x"), (1, 3)))
    assert host_file_names(saved(b"# hosts", b" n1*2 ", b"", b"n[2-3]")) == "n1,n1,n2,n3"


def test_abbreviations_resolve_among_all_of_slurms_options():
    assert SBATCH.parse(["--out=x", "--part", "p", "--cluster=c"])[0] == [
        ("output", "x"),
        ("partition", "p"),
        ("clusters", "c"),
    ]
    assert SRUN.parse(["--cpu_bind=none", "proxy", "-1"], stop_at_operand=True)[1] == ["proxy", "-1"]
    with pytest.raises(CommandError, match="'--reboot' '--reservation'"):
        SALLOC.parse(["--re"])


def test_the_compatibility_page_matches_the_option_tables():
    page = (REPOSITORY / "docs/compatibility.md").read_text()
    assert page == compatibility.refreshed(page), (
        "python -m batchyard.slurm.compatibility docs/compatibility.md"
    )
