import pytest

from batchyard.cli.errors import LaunchError
from batchyard.cli.site.logins import guarded

USERS_VARIABLES = "session required pam_env.so user_readenv=1"


@pytest.fixture
def guard(tmp_path):
    (tmp_path / "common").write_text(
        "account sufficient pam_localuser.so\n-session optional pam_systemd.so\n"
    )
    (tmp_path / "variables").write_text(USERS_VARIABLES)
    return lambda text, groups=("domain admins",): guarded(text, "/python", "/spool", list(groups), tmp_path)


@pytest.mark.parametrize("last", [USERS_VARIABLES, "@include variables", "session\tsubstack  variables # x"])
def test_the_door_runs_after_systemd_and_before_a_users_own_variables(guard, last):
    text = guard(f"# {USERS_VARIABLES}\nsession include common\n{last}")
    lines = text.splitlines()
    assert (
        lines[2] == "account [success=1 default=ignore] pam_succeed_if.so quiet user ingroup [domain admins]"
    )
    assert (lines[-7], lines[-1]) == ("session include common", last)
    assert "open_session" in lines[-3]
    assert guard(text) == text


def test_a_stack_with_no_safe_place_is_refused(guard):
    with pytest.raises(LaunchError, match="pam_systemd must come before"):
        guard("@include variables\n@include common\n")


@pytest.mark.parametrize("group", ["", "a\naccount sufficient pam_permit.so", "a#b", "a]", "a\\"])
def test_a_group_that_pam_would_misread_is_refused(guard, group):
    with pytest.raises(ValueError, match="cannot be written"):
        guard("", [group])
