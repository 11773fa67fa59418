"""sacctmgr and sreport on a running cluster."""

import json
import subprocess
import sys

import pytest

from tests.harness import ALICE, BATCHYARD, Cluster, eventually


@pytest.fixture(scope="module")
def site():
    """Each test has its own accounts and users here."""
    cluster = Cluster(nodes=1, gpus=1)
    try:
        yield cluster.up()
    finally:
        cluster.close()


def change(site, *lines):
    return site.sh(" && ".join(f"sacctmgr -i {line}" for line in lines))


def listed(site, words):
    return site.sh(f"sacctmgr -nP list {words}").split("\n")


def refusal(site, words, **options):
    result = site.run(f"sacctmgr -i {words}", **options)
    assert result.returncode == 1
    return result.stdout + result.stderr


def test_additions_are_shown_and_listed_in_slurms_layout(site):
    change(site, "add account Sci Description='Science Dept' Organization=Uni")
    assert site.run("sacctmgr -i add account phys,chem parent=sci").stdout == (
        " Adding Account(s)\n  phys\n  chem\n Settings\n  Description     = Account Name\n"
        "  Organization    = Parent/Account Name\n Associations\n  A = phys       C = peer      \n"
        "  A = chem       C = peer      \n Settings\n  Parent        = sci\n"
    )
    assert site.run("sacctmgr -i add user ann defaultaccount=chem wckey=a,b").stdout == (
        " Adding User(s)\n  ann\n Settings =\n  Default Account = chem\n Associations =\n"
        "  U = ann       A = chem       C = peer      \n WCKeys =\n"
        "  U = ann       W = a          C = peer      \n  U = ann       W = b          C = peer      \n"
    )
    change(site, "add user ann account=phys")
    assert site.run("sacctmgr list user ann").stdout == (
        "      User   Def Acct  Def WCKey     Admin \n---------- ---------- ---------- --------- \n"
        "       ann       chem          a      None \n"
    )
    assert listed(site, "account sci,phys") == ["phys|phys|sci", "sci|science dept|uni"]
    assert listed(site, "user ann withassoc")[0] == "ann|chem|a|None|peer|chem||1||||||||normal|"
    assert listed(site, "wckey user=ann") == ["a|peer|ann", "b|peer|ann"]
    tree = "assoc tree account=sci withsubaccounts format=account,user,parentname"
    assert listed(site, tree) == ["sci||root", " chem||sci", "  chem|ann|", " phys||sci", "  phys|ann|"]
    assert listed(site, "assoc account=phys,chem user= format=account") == ["chem", "phys"]
    assert listed(site, "cluster format=cluster") == ["peer"]
    assert listed(site, "tres")[-1] == "gres|gpu|1001"
    # As Snakemake and Open OnDemand ask.
    assert (
        site.run("sacctmgr -n -s list user ann format=account%256").stdout
        == f"{'chem':>256} \n{'phys':>256} \n"
    )
    assert site.sh("sacctmgr -nP show users withassoc format=account,qos where user=ann cluster=peer") == (
        "chem|normal\nphys|normal"
    )


def test_a_user_always_has_one_default(site):
    change(site, "add account d1,d2,d3", "add user dee account=d1,d2,d3 wckey=k1,k2")
    defaults = "user dee,dora format=name,defaultaccount,defaultwckey"
    assert (
        change(site, "modify user where name=dee set defaultaccount=d3 defaultwckey=k2")
        == "Modified users...\n  dee"
    )
    assert listed(site, defaults) == ["dee|d3|k2"]
    change(site, "delete account d3", "delete user dee wckey=k2", "modify user dee set newname=dora")
    assert listed(site, defaults) == ["dora|d1|k1"]
    assert change(site, "delete user dora account=d1,d2").endswith(
        "Deleting users (No Associations)...\n  dora"
    )
    assert listed(site, defaults) == listed(site, "wckey user=dee,dora") == [""]


def test_an_account_moves_and_goes_with_its_branch_and_returns_with_its_id(site):
    change(site, "add account m1,m2", "add account m3 parent=m2", "add user mo account=m3")
    before = listed(site, "assoc account=m3 format=id")
    assert change(site, "modify account m2 set parent=m1").endswith("C = peer       A = m2 of root")
    assert "beneath itself" in refusal(site, "modify account m1 set parent=m3")
    assert "m1\n  m2\n  m3\n" in change(site, "delete account m1")
    assert listed(site, "account m1,m2,m3") == listed(site, "user mo") == [""]
    assert listed(site, "account m3 withdeleted format=name") == ["m3"]
    change(site, "add account m3", "add user mo account=m3")
    assert listed(site, "assoc account=m3 format=id") == before


def test_a_change_waits_for_a_yes(site):
    for answer, made in ("n\n", [""]), ("", [""]), ("y\n", ["asked"]):
        output = site.sh("sacctmgr add account asked", input=answer)
        assert "(N/y)" in output and ("Changes Discarded" in output) == (made == [""])
        assert listed(site, "account asked format=account") == made


def test_a_refusal_names_its_cause_and_changes_nothing(site):
    change(site, "add account r1,r2", "add user rae account=r1")
    before = site.sh("sacctmgr -P list assoc withdeleted")
    for words, cause in {
        "add account r1": "Nothing new added.",
        "add account r3 parent=nope": "Parent account 'nope' doesn't exist",
        "add account r3,'a b'": "'a b' cannot be a name",
        "add account r3 cluster=other": "This cluster 'other' doesn't exist",
        "add account r3 fairshare=many": "Fairshare must be a whole number",
        "add account r3 foo=1": "Unknown option: foo=1",
        "add user ron account=r1,nope": "This account 'nope' doesn't exist",
        "add user ron": "Need name of account",
        "add user ron account=r1 adminlevel=admin": "adminlevel is not supported",
        "add qos fast usagethreshold=1": "usagethreshold is not supported",
        "add qos fast flags=noreserve": "Unknown QOS flag",
        "add qos fast usagefactor=nan": "UsageFactor must be",
        "add qos fast maxtres=disk=1": "'disk' is none of",
        "add qos fast maxtres=cpu": "cpu needs a number",
        "add qos fast maxwall=soon": "'soon' is not a time",
        "add qos fast grpcpus=999999999999999P": "Invalid value for GrpCPUs",
        "delete qos normal": "cannot be removed",
        "modify user rae set qos+=fast": "bad qos 'fast'",
        "modify user rae set defaultqos=fast": "bad qos 'fast'",
        "modify user rae set minpriothreshold=3": "minpriothreshold is not supported",
        "modify user rae set grptres=license/none=3": "The manifest has no license/none",
        "modify user name= account=r1 set maxjobs=0": "on names has no value",
        "delete user rae account=": "on accounts has no value",
        "modify user rae set maxjobs+=3": "Unknown option",
        "modify user rae set rawusage=5": "only be set to 0",
        "modify user rae set defaultaccount=r2": "aren't associated with new default account 'r2'",
        "modify user rae set newname=root": "Only one user",
        "modify account r1": "anything to set",
        "modify account set description=all": "No conditions given",
        "delete user": "No conditions given",
        "delete user nobody_here": "Nothing deleted",
        "delete account root": "not allowed to remove the root account",
        "-r delete account r1": "readonly",
    }.items():
        assert cause in refusal(site, words), words
    assert site.sh("sacctmgr -P list assoc withdeleted") == before


@pytest.mark.root
def test_only_an_administrator_changes_anything(site):
    for words in "add account mine", "rollup", "archive load file=/x":
        assert "Access/permission denied" in refusal(site, words, uid=ALICE)
    assert site.sh("sacctmgr -nP list account root format=account; sreport -n user top", uid=ALICE) == "root"


def test_jobs_get_defaults_and_are_reported_up_to_the_present(site):
    def labels(*options):
        job = site.submit("-H", *options, "--wrap", "true")
        return site.sh(f"squeue -h -j{job} -o '%a %w'; scancel {job}")

    me = site.sh("id -un || true")  # which gives the number of a user who has no name
    change(site, "add account lab", "add account team parent=lab")
    change(site, f"add user {me} account=lab defaultaccount=team defaultwckey=grant")
    assert labels() == "team *grant"
    assert labels("-A", "LAB", "--wckey=Grant") == "lab grant"
    assert labels("-A", "Undeclared", "--wckey=x") == "Undeclared x"

    job = site.submit("-n4", "--gpus=1", "--wrap", "sleep 300")
    report = "sreport -nP -t seconds {} start=now-2hours end=now"
    by_user = report.format("cluster AccountUtilizationByUser format=account,login,used")
    eventually(lambda: site.sh(by_user))
    assert f"JobID = {job} " in refusal(site, "delete account lab")
    site.sh("scancel", job)
    site.wait(job)
    used = int(site.sh(f"sacct -nPX -j{job} -o CPUTimeRaw"))
    expected = [f"root||{used}", f"lab||{used}", f"team||{used}", f"team|{me}|{used}"]
    assert site.sh(by_user).split() == expected
    assert site.sh(report.format("cluster utilization format=allocated")) == str(used)
    assert site.sh(report.format("-T gres/gpu cluster uw format=wckey,used")) == f"*grant|{used // 4}"
    assert (
        site.sh(report.format("job sizesbyaccount grouping=4 accounts=lab")) == f"peer|lab|0|{used}|100.00%"
    )
    totals = json.loads(site.sh(*BATCHYARD, "report", "usage", "--format=json"))["totals"]
    assert (totals["cpu_hours"], totals["jobs_started"]) == (round(used / 3600, 4), 1)

    change(site, "rollup", f"archive dump directory={site.dir}/archive purgejobafter=12months")
    assert "nowhere.parquet" in refusal(site, "archive load file=nowhere.parquet")
    assert site.sh(by_user).split() == expected


def test_accounts_outlive_a_crash_and_travel_in_a_backup(site):
    change(site, "add account kept", "add user kim account=kept wckey=key")
    site.kill("dispatcher")
    assert "Nothing new added" in refusal(site, "add user kim account=kept wckey=key")
    site.batchyard("backup", "backup.db", check=True)
    offline = {"BATCHYARD_DATABASE": f"sqlite:///{site.cwd}/backup.db"}
    assert site.sh(*BATCHYARD, "sacctmgr", "-nP", "list", "user", "kim", env=offline) == "kim|kept|key|None"


def test_no_daemon_starts_with_the_libraries_of_reports():
    modules = "batchyard.dispatcher.__main__, batchyard.gateway.__main__, batchyard.cli.subcommands"
    program = f"import sys, {modules}, batchyard.cli.launcher; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "polars", "plotly"}.intersection(loaded)
