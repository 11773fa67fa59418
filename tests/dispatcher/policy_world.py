"""sacctmgr's edits, for the model cluster."""

from batchyard.model import accounts
from batchyard.model.accounts import Selection, Settings
from batchyard.model.process import Identity
from batchyard.model.qos import Limits, QosSettings
from batchyard.transport.requests import ChangeAccounts, GetShares
from tests.dispatcher.world import ROOT

ANA, BEN, CAL = (Identity(1000 + n, 100, name, "users") for n, name in enumerate(("ana", "ben", "cal")))


def _split(fields):
    limits = {name: fields.pop(name) for name in Limits.__struct_fields__ if name in fields}
    return fields | {"limits": limits}


def edit(world, change):
    return world.ask(ChangeAccounts(change), ROOT)


def add_account(world, name, *users, parent="root", **settings):
    edit(world, accounts.AddAccounts((name,), parent, settings=Settings(**_split(settings))))
    if users:
        edit(world, accounts.AddUsers(tuple(user.user for user in users), (name,)))


def set_account(world, name, **settings):
    edit(world, accounts.ModifyAccounts(Selection((name,)), settings=Settings(**_split(settings))))


def set_user(world, user, **settings):
    edit(world, accounts.ModifyUsers(Selection(users=(user.user,)), settings=Settings(**_split(settings))))


def add_qos(world, name, **settings):
    """For everybody."""
    edit(world, accounts.AddQos((name,), QosSettings(**_split(settings))))
    set_account(world, "root", qos=(f"+{name}",))


def set_qos(world, name, **settings):
    edit(world, accounts.ModifyQos((name,), QosSettings(**_split(settings))))


def used(world, user, tres="billing"):
    return sum(each.seconds.get(tres, 0) for each in world.ask(GetShares()).used if each.user == user.user)
