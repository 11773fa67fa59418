"""`sacctmgr add`, `modify` and `delete`: their words as an edit, and what it did in Slurm's layout."""

from collections.abc import Iterator, Sequence
from typing import Any

from batchyard.model import accounts
from batchyard.model.accounts import PARENT_SHARES, Amendment, Edit, Selection, Settings, partition_suffix
from batchyard.model.qos import CLEAR
from batchyard.model.usage import ROOT
from batchyard.slurm.accounting import limit_words, qos
from batchyard.slurm.accounting.listings import CONDITIONS, REFUSED, selection, shares_text
from batchyard.slurm.accounting.terms import Terms, clears_usage, number
from batchyard.slurm.session import CommandError

_ASSOCIATION = f"fair|share share|s prio|rity q|oslevel defaultq|os {limit_words.ASSOCIATION_KEYS}"
_SETTINGS = {
    "account": f"par|ent d|escription o|rganization {_ASSOCIATION} raw|usage",
    "user": f"defaulta|ccount defaultw|ckey newn|ame {_ASSOCIATION} raw|usage",
    "cluster": f"{_ASSOCIATION} raw|usage",
}
_ADDITIONS = {
    "account": f"n|ames acc|ounts acct|s c|lusters par|ent d|escription o|rganization {_ASSOCIATION}",
    "user": "n|ames u|sers acc|ounts acct|s part|itions w|ckeys defaulta|ccount defaultw|ckey c|lusters "
    + _ASSOCIATION,
}
_AMENDABLE = ("qoslevel",)


def read(verb: str, entity: str, words: Sequence[str], cluster: str) -> Edit:
    parts: dict[str, list[str]] = {"where": [], "set": []}
    part = parts["where"]
    for word in words:
        if word.lower() not in parts:
            part.append(word)
        elif verb != "add":
            part = parts[word.lower()]
    if entity == "qos":
        return qos.read(verb, parts["where"], parts["set"])
    if verb == "add":
        return _addition(entity, _terms(parts["where"], _ADDITIONS[entity], cluster, "Unknown option"))
    if entity == "cluster":  # its settings are those of the root account
        _terms(parts["where"], "n|ames c|lusters", cluster, "Unknown condition", ("names", "clusters"))
        wanted = Selection((ROOT,))
    else:
        conditions = _terms(parts["where"], CONDITIONS[entity], cluster, "Unknown condition")
        # As when a script's variable is not set. Passing it over would widen the change.
        if empty := conditions.empty() - {"partitions", "clusters"}:
            raise CommandError(f" The condition on {min(empty)} has no value, not executing.")
        wanted = selection(entity, conditions)
    keys = _SETTINGS[entity] * (verb == "modify")
    terms = Terms(parts["set"], keys, refused=REFUSED, unknown="Unknown option", amendable=_AMENDABLE)
    if wanted == Selection():
        raise CommandError(
            f" No conditions given to {'modify' if verb == 'modify' else 'remove'}, not executing."
        )
    if verb == "delete":
        return (accounts.DeleteAccounts if entity == "account" else accounts.DeleteUsers)(wanted)
    if entity == "user":
        first, second, third = *_lowered(terms, "defaultaccount", "defaultwckey"), terms.text("newname")
    else:
        first, second, third = _lowered(terms, "parent", "description", "organization")
    settings = _settings(terms)
    if not (first or second or third) and settings == Settings():
        raise CommandError(" You didn't give me anything to set")
    kind = accounts.ModifyUsers if entity == "user" else accounts.ModifyAccounts
    return kind(wanted, first, second, third, settings)


def _terms(
    words: Sequence[str], keys: str, cluster: str, unknown: str, naming: tuple[str, ...] = ("clusters",)
) -> Terms:
    terms = Terms(words, keys, bare="names", refused=REFUSED, unknown=unknown, amendable=_AMENDABLE)
    for name in terms.list(*naming, lower=True):
        if name != cluster.lower():
            raise CommandError(f" This cluster '{name}' doesn't exist.\n        This is cluster '{cluster}'.")
    return terms


def _settings(terms: Terms) -> Settings:
    fields: dict[str, Any] = {}
    if text := (terms.text("fairshare") or terms.text("shares")).lower():
        fields["shares"] = (
            PARENT_SHARES if text == "parent" else 1 if text == str(CLEAR) else number("Fairshare", text)
        )
    if text := terms.text("priority"):
        fields["priority"] = CLEAR if text == str(CLEAR) else number("Priority", text)
    if "qoslevel" in terms:
        fields["qos"] = terms.list("qoslevel", lower=True)
    if "defaultqos" in terms:
        fields["default_qos"] = (
            "" if terms.text("defaultqos") == str(CLEAR) else terms.text("defaultqos").lower()
        )
    return Settings(limits=limit_words.read(terms), clear_usage=clears_usage(terms), **fields)


def _described(given: Settings, parent: str = "") -> list[str]:
    shown = {
        "Fairshare": None if given.shares is None else shares_text(given.shares),
        **limit_words.described(given.limits, of_qos=False),
        "Parent": parent,
        "Priority": given.priority,
        "QOS": ",".join(sorted(given.qos or ())),
        "DefQOS": given.default_qos,
    }
    return [f"{name:<14}= {value}" for name, value in shown.items() if value not in (None, "")]


def _lowered(terms: Terms, *keys: str) -> list[str]:
    return [terms.text(key).lower() for key in keys]


def _addition(entity: str, terms: Terms) -> Edit:
    named = selection(entity, terms)
    if not (named.accounts if entity == "account" else named.users):
        raise CommandError(f" Need name of {entity} to add.")
    if entity == "user":
        account, wckey = _lowered(terms, "defaultaccount", "defaultwckey")
        return accounts.AddUsers(
            named.users,
            named.accounts,
            named.wckeys,
            account,
            wckey,
            _settings(terms),
            terms.list("partitions", lower=True),
        )
    parent, description, organization = _lowered(terms, "parent", "description", "organization")
    return accounts.AddAccounts(named.accounts, parent or ROOT, description, organization, _settings(terms))


def describe(edit: Edit, done: Amendment, cluster: str) -> str:
    """Empty if it comes to nothing."""
    sections = _sections(edit, done, f"C = {cluster:<10}")
    return "".join(
        f" {title}\n" + "".join(f"  {line}\n" for line in lines) for title, lines in sections if lines
    )


def _given(values: dict[str, str]) -> list[str]:
    return [f"{name} = {value}" for name, value in values.items() if value]


def _users_reached(done: Amendment, cluster: str) -> list[str]:
    return [
        f"{cluster} A = {account:<20} U = {user:<9}{partition_suffix(partition)}"
        for account, user, partition in done.reached
        if user
    ]


def _sections(edit: Edit, done: Amendment, cluster: str) -> Iterator[tuple[str, list[str]]]:
    rows, keys = done.rows.associations, done.rows.wckeys
    names = [row.account for row in rows if not row.user]
    match edit:
        case accounts.AddAccounts() if rows:
            yield "Adding Account(s)", names
            description = f"Description     = {edit.description or 'Account Name'}"
            yield "Settings", [description, f"Organization    = {edit.organization or 'Parent/Account Name'}"]
            yield "Associations", [f"A = {name:<10} {cluster}" for name in names]
            customised = edit != accounts.AddAccounts(edit.names)
            yield "Settings", _described(edit.settings, edit.parent) * customised
        case accounts.AddUsers() if rows or keys:
            yield "Adding User(s)", done.users
            defaults = {"Default Account": edit.default_account, "Default WCKey  ": edit.default_wckey}
            yield "Settings =", _given(defaults)
            named = {*edit.accounts, edit.default_account}
            lines = [
                f"U = {row.user:<9} A = {row.account:<10} {cluster}"
                + partition_suffix(row.partition and row.partition.ljust(10))
                for row in rows
                if row.account in named and row.partition in (edit.partitions or [""])
            ]
            yield "Associations =", lines
            named = {*edit.wckeys, edit.default_wckey}
            yield (
                "WCKeys =",
                [f"U = {key.user:<9} W = {key.name:<10} {cluster}" for key in keys if key.name in named],
            )
            yield "Non Default Settings", _described(edit.settings)
        case accounts.AddQos() | accounts.ModifyQos() | accounts.DeleteQos():
            yield from qos.sections(edit, done)
        case accounts.ModifyAccounts():
            names = [account for account, user, _ in done.reached if not user]
            yield "Modified accounts...", names * bool(edit.description or edit.organization)
            lines = [
                f"{cluster} A = {name}" + f" of {done.former_parents[name]}" * (name != ROOT)
                for name in names
            ]
            lines += _users_reached(done, cluster)
            yield "Modified account associations...", lines * bool(edit.parent or edit.settings != Settings())
        case accounts.ModifyUsers():
            yield (
                "Modified users...",
                done.users * bool(edit.default_account or edit.default_wckey or edit.new_name),
            )
            yield (
                "Modified user associations...",
                _users_reached(done, cluster) * (edit.settings != Settings()),
            )
        case accounts.DeleteUsers() if not (
            edit.selection.accounts or edit.selection.partitions or edit.selection.wckeys
        ):
            yield "Deleting users...", done.users
        case accounts.DeleteUsers():
            gone = [
                f"{cluster} A = {row.account:<10} U = {row.user:<9}{partition_suffix(row.partition)}"
                for row in rows
                if row.deleted
            ]
            yield "Deleting user associations...", gone
            gone = [f"{cluster} W = {key.name:<20} U = {key.user:<9}" for key in keys if key.deleted]
            yield "Deleting user WCKeys...", gone
            yield "Deleting users (No Associations)...", done.users
        case accounts.DeleteAccounts():
            yield "Deleting accounts...", names
            yield "Deleting users (No Associations)...", done.users
