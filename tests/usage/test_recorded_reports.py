"""sreport and sacctmgr beside what Slurm 22.05.8 printed for the same history."""

from pathlib import Path

import pytest

from batchyard.slurm.session import CommandError

_TEXT = Path(__file__).with_name("recorded").joinpath("reports.txt").read_text()
RECORDED = dict(block.split("\n", 1) for block in _TEXT.split("$ ")[1:])
WHOLE = "start=2025-10-01 end=2025-11-10"
CORRECTIONS = {
    # Slurm leaves out what jobs used inside reservations, and counts all but CPUs as idle in maintenance.
    f"sreport -P -t seconds -T cpu,mem,billing,gres/gpu cluster utilization {WHOLE}": {
        "463529535000|10006784000|0|3711037889000": "477647135000|10006784000|70041600000|3626878689000",
        "billing|227249934|2501696|0|816391922": "billing|231992238|2501696|17510400|794139218",
        "gpu|1415740|0|0|12422660": "gpu|1415740|0|230400|12192260",
    },
    f"sreport -t hourper -T cpu,gres/gpu cluster utilization {WHOLE}": {
        " 0(0.00%)       3451(89.77%)": "64(1.66%)       3387(88.10%)"
    },
    # Slurm gives a reservation's whole use, whatever the period.
    "sreport -P -t seconds reservation utilization start=2025-10-26 end=2025-10-27": {
        "2512064|943936": "1878464|943936"  # 24.5 hours of 32 CPUs
    },
    "sreport -P -t seconds reservation utilization start=2025-10-26T01:00 end=2025-10-26T04:00": {
        "2512064|943936": "225312|235488"  # 4 hours
    },
}


@pytest.mark.parametrize("line", RECORDED)
def test_a_report_is_the_same_as_slurms_but_for_its_faults(offline, line):
    expected = RECORDED[line]
    for wrong, right in CORRECTIONS.get(line, {}).items():
        assert wrong in expected
        expected = expected.replace(wrong, right)
    assert offline(line) == expected


@pytest.mark.parametrize(
    ("words", "lines"),
    [
        ("cluster accountutil user=dave format=account,login,used", "proj5|dave|318481 proj4|dave|355563"),
        ("cluster AccountUtil account=proj2 format=a,l,u", "proj2||110785 proj2|bob|8779 proj2|heidi|102006"),
        (
            "cluster wckeyutil wckeys=core users=bob,dave format=w,l,u",
            "core||41454 core|bob|2553 core|dave|38901",
        ),
        ("-T gres/gpu user top topcount=2 format=login,account,used", "alice|proj1|7086 alice|dept1|5020"),
        ("cluster util format=trescount,over", "301|122733"),
        ("-t percent cluster util format=alloc,reported", "20.20%|100.18%"),
        (
            "job sizesbyaccount grouping=individual",
            "peer|root|28820|61545|151243|496016|1059802|1500032|100.00%",
        ),
        ("job sizesbyaccount printjobcount grouping=50", "peer|root|264|19|100.00%"),
        (
            "job sizesbyaccount account=dept1,proj2 grouping=50 format=account",
            "dept1|1472177|1321065|96.59% proj2|98731|0|3.41%",
        ),
        (
            "job sizesbyaccount account=dept1 acctasparent grouping=50 format=account",
            "proj1|738236|454707|47.85% proj3|58853|0|2.36% proj5|387242|854054|49.79%",
        ),
        (
            "job sizesbywckey grouping=50 format=wckey",
            "core|352593|264934|18.73% grant|1115433|432996|46.96% teaching|329399|802101|34.31%",
        ),
        (
            "reservation util names=course1 format=assoc,flags,nodes,reservationid,totaltime,trescount",
            "10,13,17|SPEC_NODES|n6|1|1-06:00:00|32",
        ),
        ("-M elsewhere cluster utilization", ""),
    ],
)
def test_conditions_and_fields_give_slurms_figures(offline, words, lines):
    line = f"sreport -nP {words} start=2025-10-01T01:00 end=2025-11-08T01:00"
    assert offline(line, zone="UTC").split() == lines.split()


def test_job_conditions_divide_the_jobs(offline):
    def seconds(condition=""):
        text = offline(f"sreport -nP -t seconds job sizesbyaccount grouping=1 {WHOLE} {condition}")
        return int(text.split("|")[3]) if text else 0

    assert seconds("users=alice,bob,carol") + seconds("users=dave,erin,frank,grace,heidi") == seconds() > 0
    assert seconds("jobs=219") == 4 * (1761922296 - 1761878769 - 2446)
    assert 0 < seconds("nodes=n1") < seconds("nodes=n[1-99]") == seconds()
    assert seconds("partitions=none") == seconds("gid=7") == seconds("wckeys=none") == 0


@pytest.mark.parametrize(
    ("period", "title"),
    [
        ("start=2025-10-02T10:31 end=2025-10-02T10:40", "2025-10-02T11:00:00 - 2025-10-02T11:59:59"),
        ("start=2025-10-02T10:29:40 end=2025-10-02T12:29:20", "2025-10-02T11:00:00 - 2025-10-02T11:59:59"),
        ("start=10/02/25 end=10/03/25-23:59:59", "2025-10-02T00:00:00 - 2025-10-03T23:59:59"),
    ],
)
def test_both_ends_go_to_the_nearest_local_hour(offline, period, title):
    assert title in offline(f"sreport cluster utilization {period}", zone="Asia/Kathmandu")


def test_an_unfinished_month_is_included(offline):
    report = "sreport -nP -t seconds cluster utilization format=allocated start=2025-10-01 end=2025-12-01"
    assert offline(report) == "211305292\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "no interactive mode"),
        ("cluster", "too few arguments"),
        ("cluster foo", "Not valid report foo"),
        ("foo bar", "invalid keyword: foo"),
        ("-t foo cluster util", "unknown time format foo"),
        ("-T cpu,foo cluster util", "No valid TRES given: foo"),
        ("-T foo job sizesbyaccount", "No valid TRES given: foo"),
        ("-T node cluster util", "use TRES CPU instead"),
        ("-T cpu,mem job sizesbyaccount", "single --tres type"),
        ("cluster util users=x", "Unknown condition: users=x"),
        ("cluster util format=foo", "Unknown field 'foo'"),
        ("cluster util format=idle%x", "Unknown field 'idle%x'"),
        ("cluster util format=idle%99999999999", "characters wide"),
        ("cluster util start=xx", "Invalid time specification"),
        ("user top topcount=-1", "TopCount must be"),
        ("job sizesbyaccount grouping=4,x", "Grouping must be"),
        ("job sizesbyaccount nodes=n[1", "unbalanced"),
    ],
)
def test_bad_words_are_named(offline, words, complaint):
    with pytest.raises(CommandError, match=complaint):
        offline(f"sreport {words}")
