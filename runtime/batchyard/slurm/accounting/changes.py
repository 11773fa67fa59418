"""`sacctmgr add`, `modify` and `delete`: their words as an edit, and what it did in Slurm's layout."""

from collections.abc import Iterator, Sequence

from batchyard.model import accounts
from batchyard.model.accounts import Amendment, Edit, Selection
from batchyard.model.usage import ROOT
from batchyard.slurm.accounting.listings import CONDITIONS, REFUSED, selection
from batchyard.slurm.accounting.terms import Terms
from batchyard.slurm.session import CommandError

_SETTINGS = {
    "account": "par|ent d|escription o|rganization",
    "user": "defaulta|ccount defaultw|ckey newn|ame",
}
_ADDITIONS = {
    "account": f"n|ames acc|ounts acct|s c|lusters {_SETTINGS['account']}",
    "user": "n|ames u|sers acc|ounts acct|s w|ckeys defaulta|ccount defaultw|ckey c|lusters",
}


def read(verb: str, entity: str, words: Sequence[str], cluster: str) -> Edit:
    if verb == "add":
        return _addition(entity, _terms(words, _ADDITIONS[entity], cluster, "Unknown option"))
    parts: dict[str, list[str]] = {"where": [], "set": []}
    part = parts["where"]
    for word in words:
        if word.lower() in parts:
            part = parts[word.lower()]
        else:
            part.append(word)
    wanted = selection(entity, _terms(parts["where"], CONDITIONS[entity], cluster, "Unknown condition"))
    settings = Terms(
        parts["set"], _SETTINGS[entity] * (verb == "modify"), refused=REFUSED, unknown="Unknown option"
    )
    if wanted == Selection():
        raise CommandError(
            f" No conditions given to {'modify' if verb == 'modify' else 'remove'}, not executing."
        )
    if verb == "delete":
        return (accounts.DeleteAccounts if entity == "account" else accounts.DeleteUsers)(wanted)
    if entity == "account":
        values = _lowered(settings, "parent", "description", "organization")
    else:
        values = [*_lowered(settings, "defaultaccount", "defaultwckey"), settings.text("newname")]
    if not any(values):
        raise CommandError(" You didn't give me anything to set")
    return (accounts.ModifyAccounts if entity == "account" else accounts.ModifyUsers)(wanted, *values)


def _terms(words: Sequence[str], keys: str, cluster: str, unknown: str) -> Terms:
    terms = Terms(words, keys, bare="names", refused=REFUSED, unknown=unknown)
    for name in terms.list("clusters", lower=True):
        if name != cluster.lower():
            raise CommandError(f" This cluster '{name}' doesn't exist.\n        This is cluster '{cluster}'.")
    return terms


def _lowered(terms: Terms, *keys: str) -> list[str]:
    return [terms.text(key).lower() for key in keys]


def _addition(entity: str, terms: Terms) -> Edit:
    named = selection(entity, terms)
    if not (named.accounts if entity == "account" else named.users):
        raise CommandError(f" Need name of {entity} to add.")
    if entity == "user":
        defaults = _lowered(terms, "defaultaccount", "defaultwckey")
        return accounts.AddUsers(named.users, named.accounts, named.wckeys, *defaults)
    parent, description, organization = _lowered(terms, "parent", "description", "organization")
    return accounts.AddAccounts(named.accounts, parent or ROOT, description, organization)


def describe(edit: Edit, done: Amendment, cluster: str) -> str:
    """Empty if it comes to nothing."""
    sections = _sections(edit, done, f"C = {cluster:<10}")
    return "".join(
        f" {title}\n" + "".join(f"  {line}\n" for line in lines) for title, lines in sections if lines
    )


def _given(values: dict[str, str]) -> list[str]:
    return [f"{name} = {value}" for name, value in values.items() if value]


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
            yield "Settings", [f"Parent        = {edit.parent}"] * customised
        case accounts.AddUsers() if rows or keys:
            yield "Adding User(s)", done.users
            defaults = {"Default Account": edit.default_account, "Default WCKey  ": edit.default_wckey}
            yield "Settings =", _given(defaults)
            named = {*edit.accounts, edit.default_account}
            yield (
                "Associations =",
                [f"U = {r.user:<9} A = {r.account:<10} {cluster}" for r in rows if r.account in named],
            )
            named = {*edit.wckeys, edit.default_wckey}
            yield (
                "WCKeys =",
                [f"U = {key.user:<9} W = {key.name:<10} {cluster}" for key in keys if key.name in named],
            )
        case accounts.ModifyAccounts():
            yield "Modified accounts...", names * bool(edit.description or edit.organization)
            moves = [f"{cluster} A = {name} of {done.former_parents[name]}" for name in names]
            yield "Modified account associations...", moves * bool(edit.parent)
        case accounts.ModifyUsers():
            yield "Modified users...", done.users
        case accounts.DeleteUsers() if not (edit.selection.accounts or edit.selection.wckeys):
            yield "Deleting users...", done.users
        case accounts.DeleteUsers():
            gone = [f"{cluster} A = {row.account:<10} U = {row.user:<9}" for row in rows if row.deleted]
            yield "Deleting user associations...", gone
            gone = [f"{cluster} W = {key.name:<20} U = {key.user:<9}" for key in keys if key.deleted]
            yield "Deleting user WCKeys...", gone
            yield "Deleting users (No Associations)...", done.users
        case accounts.DeleteAccounts():
            yield "Deleting accounts...", names
            yield "Deleting users (No Associations)...", done.users
