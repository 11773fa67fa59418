import json

import pytest
from msgspec.structs import replace

from batchyard.containers.guest_books import to_files, to_userdb
from batchyard.containers.guests import describe
from batchyard.model.kubernetes import Kubernetes
from batchyard.model.process import Identity
from batchyard_operator.pod.accounts import Accounts

OWNER = Identity(61005, 61005, "zed@site", "zed's", (0, 61006), "/home/zed", "/bin/zsh")


@pytest.mark.parametrize(
    "change",
    [{"uid": 0}, {"user": "root"}, {"user": "61005"}, {"user": "a:x:0:0"}, {"user": "../a"}, {"user": "a\n"}],
)
def test_no_name_is_lent_that_is_known_taken_or_unsafe(change):
    assert describe(replace(OWNER, **change), {}) is None


def test_a_guest_gets_only_safe_fields_and_no_existing_groups_name():
    guest = describe(replace(OWNER, group="root", home="/h\nroot::0:0", shell="sh"), {61006: "crew"})
    assert (guest.home, guest.shell, guest.groups) == ("/", "/bin/sh", {61005: "gid61005", 61006: "crew"})


def test_a_pods_guests_survive_a_change_of_declared_users_and_leave_no_trace(tmp_path):
    for name in "passwd", "group":
        (tmp_path / name).write_text("root:x:0:\n")
    accounts = Accounts(tmp_path)
    accounts.declare(Kubernetes())
    before = [(tmp_path / name).read_text() for name in ("passwd", "group")]
    to_files([describe(OWNER, {})], tmp_path)
    accounts.declare(Kubernetes())
    assert "zed@site:*batchyard-guest:61005:61005::/home/zed:/bin/zsh\n" in (tmp_path / "passwd").read_text()
    assert "gid61006:*batchyard-guest:61006:zed@site\n" in (tmp_path / "group").read_text()
    to_files([], tmp_path)
    assert [(tmp_path / name).read_text() for name in ("passwd", "group")] == before


def test_a_hosts_own_records_are_left_alone(tmp_path):
    (tmp_path / "other.user").write_text("{}")
    to_userdb([describe(OWNER, {})], tmp_path)
    assert json.loads((tmp_path / "61005.user").read_text())["userName"] == "zed@site"
    to_userdb([], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["other.user"]
