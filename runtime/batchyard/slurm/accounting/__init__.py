"""sacctmgr and sreport."""
