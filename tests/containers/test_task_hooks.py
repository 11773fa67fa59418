"""Programs around a step: the site's and the user's for each task, and srun's own."""


def test_the_sites_task_hooks_surround_the_users_and_serve_scripts_too(make_cluster):
    cluster = make_cluster(nodes=1, up=False)
    note = 'echo "${0##*/} $SLURM_SCRIPT_CONTEXT" >>order'
    cluster.script(note, "echo export A=site", "exit ${FAIL:-0}", name="before")
    cluster.script("sleep 0.2", note, name="own")
    cluster.script(note, name="after")
    cluster.up(containers={"taskProlog": f"{cluster.cwd}/before", "taskEpilog": f"{cluster.cwd}/after"})
    assert cluster.sh("srun --task-prolog=own --task-epilog=own printenv A") == "site"
    assert cluster.sh("sbatch -QW -o out --wrap 'echo $A' && cat out") == "site"
    before, after = "before prolog_task", "after epilog_task"
    expected = [before, "own prolog_task", "own epilog_task", after, before, after]
    assert (cluster.cwd / "order").read_text().splitlines() == expected
    result = cluster.run("FAIL=1 srun echo ran")
    assert (result.returncode, result.stdout) == (1, "") and "TaskProlog failed" in result.stderr


def test_sruns_prolog_and_epilog_run_on_its_own_host(cluster):
    cluster.script('echo "$* ${SLURM_JOB_ID:+job} $SLURM_STEP_ID"', "exit ${FAIL:-0}", name="hook")
    for outer in "", "salloc -Q":
        output = cluster.sh(f"{outer} srun --prolog=./hook --epilog=hook echo a")
        assert output.splitlines() == ["echo a job ", "a", "echo a job 0"]
    result = cluster.run("FAIL=3 srun --prolog=hook touch ran")
    assert result.returncode == 1 and "prolog failed rc = 3" in result.stderr
    assert not (cluster.cwd / "ran").exists()
    result = cluster.run("FAIL=3 srun --prolog=missing --epilog=hook true")
    assert result.returncode == 0 and "missing: No such file" in result.stderr and "status=3" in result.stderr
