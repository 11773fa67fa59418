"""The expected spellings are those of Slurm 22.05."""

import pytest

from batchyard.slurm.reports import values
from batchyard.slurm.reports.values import BYTES, MEBIBYTES, UNCONVERTED, UNITS


@pytest.mark.parametrize(
    ("amount", "unit", "target", "text"),
    [
        (0, MEBIBYTES, None, "0"),
        (100, MEBIBYTES, None, "100M"),
        (1024, MEBIBYTES, None, "1G"),
        (1536, MEBIBYTES, None, "1.50G"),
        (16000, MEBIBYTES, None, "16000M"),
        (64000, MEBIBYTES, None, "62.50G"),
        (3072, MEBIBYTES, UNCONVERTED, "3072M"),
        (3072, MEBIBYTES, UNITS.index("K"), "3145728K"),
        (3072, MEBIBYTES, UNITS.index("T"), "0.00T"),
        (58318848, BYTES, None, "56952K"),
        (58318848, BYTES, UNITS.index("M"), "55.62M"),
        (1701205, BYTES, None, "1701205"),
    ],
)
def test_a_size_changes_unit_only_if_little_is_lost_or_it_is_told_to(amount, unit, target, text):
    assert values.size(amount, unit, target) == text


@pytest.mark.parametrize(
    ("seconds", "full", "brief"),
    [
        (0, "00:00:00", "0:00"),
        (605, "00:10:05", "10:05"),
        (3600, "01:00:00", "1:00:00"),
        (36000, "10:00:00", "10:00:00"),
        (86405, "1-00:00:05", "1-00:00:05"),
        (-1, "INVALID", "INVALID"),
    ],
)
def test_durations_drop_only_leading_parts(seconds, full, brief):
    assert (values.duration(seconds), values.brief_duration(seconds)) == (full, brief)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "00:00:00"), (0.003113, "00:00.003"), (61.5, "01:01.500"), (3600.7, "01:00:00")]
)
def test_cpu_time_has_milliseconds_below_an_hour(seconds, text):
    assert values.cpu_time(seconds) == text


def test_an_exit_code_is_a_code_or_a_signal():
    assert [values.exit_code(status) for status in (0, 3 << 8, 9, 0x8B)] == ["0:0", "3:0", "0:9", "0:11"]
