"""Clauses that say how a job meets a limit."""

from batchyard.dispatcher.core.ledger.rules import EVERYBODY, TIMED, Kind, Rule
from batchyard.dispatcher.core.ledger.tally import Holding
from batchyard.model import licenses
from batchyard.model.qos import WALL
from batchyard.model.units import YEAR_MINUTES

_NOUNS = {"": "job", "cpu": "CPU", "node": "node", "gres/gpu": "GPU", "billing": "billing unit"}


def _amount(rule: Rule, number: float) -> str:
    noun = _NOUNS.get(rule.tres)
    if rule.kind in TIMED:
        noun = (
            "minute"
            if rule.tres == WALL
            else f"{noun or ('MiB' if rule.tres == 'mem' else rule.tres)}-minute"
        )
    if noun is None:
        return f"{number:.0f} " + ("MiB of memory" if rule.tres == "mem" else f"of {rule.tres}")
    return f"{number:.0f} {noun}" + "s" * (round(number) != 1)


def _setter(rule: Rule) -> str:
    qos, account, user, partition = rule.scope
    if qos:
        return f"QOS {qos}"
    where = f" for partition {partition}" * bool(partition)
    return f"{user}'s association with {account}{where}" if user else f"account {account}"


def _holder(rule: Rule) -> str:
    qos, account, user, _ = rule.scope
    return f"user {user}" if user else f"account {account}" if account else f"QOS {qos}"


def _short_of_licenses(rule: Rule, in_use: float, need: float) -> str:
    name = rule.tres.removeprefix(licenses.TRES)
    return (
        f"it needs {need:.0f} of licence {name}, and {max(0, rule.most - in_use):.0f} of {rule.most} are free"
    )


def owed(rule: Rule) -> str:
    return f"what is free of licence {rule.tres.removeprefix(licenses.TRES)} is kept for a job ahead of it"


def alone(rule: Rule, holding: Holding, factor: float) -> str:
    if rule.scope == EVERYBODY:
        return _short_of_licenses(rule, 0, rule.need(holding, factor))
    asked = f"it asks for {_amount(rule, rule.need(holding, factor))}"
    if rule.kind is Kind.RUNNING:
        return f"{_setter(rule)} allows no job to run"
    if rule.kind is Kind.LEAST:
        return f"{asked}, and {_setter(rule)} is for jobs of {_amount(rule, rule.most)} or more"
    if rule.kind in TIMED and holding.minutes == YEAR_MINUTES:
        asked = "it has no time limit"
    where = " on a node" * (rule.kind is Kind.SIZE_ON_NODE)
    return f"{asked}{where}, and {_setter(rule)} allows {_amount(rule, rule.most)}"


def offered_too_much(rule: Rule) -> str:
    where = " on a node" * (rule.kind is Kind.SIZE_ON_NODE)
    most = f"{_amount(rule, rule.most)}{where}, the most that {_setter(rule)} allows"
    return f"the nodes that it can have would give it over {most}"


def crowded(rule: Rule, in_use: float, need: float) -> str:
    if rule.scope == EVERYBODY:
        return _short_of_licenses(rule, in_use, need)
    holder, held = _holder(rule), _amount(rule, in_use)
    setter = "it is allowed" if _setter(rule) == holder else f"{_setter(rule)} allows"
    has = {
        Kind.SUBMITTED: f"already has {held} in the queue",
        Kind.RUNNING: f"already runs {held}",
        Kind.HELD: f"already holds {held}",
        Kind.COMMITTED: f"has running jobs that may yet use {held}",
        Kind.BUDGET: f"has used or committed {held}",
    }[rule.kind]
    if in_use == rule.most:
        return f"{holder} {has}, the most that {setter}"
    return f"{holder} {has}, this needs {need:.0f} more, and {setter} {rule.most}"
