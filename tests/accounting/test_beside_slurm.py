"""Fresh histories, rolled up by a real slurmdbd and by Batchyard, which may only read its database."""

from datetime import date, timedelta

import pytest

from batchyard.store.usage.database import open_mysql
from tests.accounting.fixture import batchyard, slurm_figures, stored_figures, totals
from tests.accounting.slurm_site import DATABASE, slurm_site

pytestmark = pytest.mark.mariadb
DAYS = 12


@pytest.mark.parametrize(
    ("zone", "start", "seeds"),
    [("America/New_York", date(2025, 2, 27), (5, 6)), ("Asia/Kathmandu", date(2024, 12, 25), (7,))],
)
def test_hours_and_days_equal_slurmdbds(tmp_path, zone, start, seeds):
    end = str(start + timedelta(DAYS))
    with slurm_site(zone) as site:
        source = open_mysql(site.url)
        for seed in seeds:
            url = f"sqlite:///{tmp_path}/{seed}.db"
            site.make_history("--seed", seed, "--jobs", 2500, "--days", DAYS, "--start", start, "--steps")
            site.run("sacctmgr", "-i", "rollup", str(start), end)
            batchyard(url, "rollup", "--from-slurm", site.url, "--until", end, zone=zone)
            for period in ("hour", "day"):
                expected = slurm_figures(source, period)
                assert len(expected) >= DAYS
                assert stored_figures(url, period) == expected
        source.dispose()

        before = totals(url)
        site.server.run(
            b"UPDATE peer_job_table SET time_end = time_start, job_name = 'a\"\\\\|b' WHERE id_job = 2",
            DATABASE,
        )
        assert (
            "peer: 1 job records"
            in batchyard(url, "rollup", "--from-slurm", site.url, "--until", end, zone=zone).stdout
        )
        assert totals(url)["cluster", "cpu"].allocated < before["cluster", "cpu"].allocated
        assert batchyard(url, "sacct", "-nPXj2", "-oJobName").stdout == 'a"\\|b\n'
        assert (
            "not slurmdbd's"
            in batchyard(url, "rollup", "--once", "--from-slurm", site.server.url("mysql"), code=1).stderr
        )
