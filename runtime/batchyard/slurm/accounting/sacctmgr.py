"""sacctmgr: accounts, users, keys and QOS, and the rollup and archives on request."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.slurm.accounting import changes, listings, qos
from batchyard.slurm.accounting.layout import STYLE_OPTIONS, Layout
from batchyard.slurm.accounting.terms import Terms, moment
from batchyard.slurm.control.words import keyword
from batchyard.slurm.errors import error_text
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.options import SLURM_VERSION, Option, OptionTable, standard_options
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import ChangeAccounts, RunRollup

OPTIONS = OptionTable(
    "sacctmgr",
    "sacctmgr [OPTIONS] add|modify|delete|list ENTITY | rollup | archive dump|load [KEY=VALUE...]",
    [
        Option("immediate", "i", help="Make a change without asking."),
        Option("associations", "s", help="List accounts or users with their associations."),
        Option("readonly", "r", help="Refuse every change."),
        *STYLE_OPTIONS,
        *standard_options(help_short="h"),
    ],
)
_VERBS = {
    "add": "ad|d cr|eate",
    "modify": "m|odify up|date",
    "delete": "del|ete rem|ove",
    "list": "li|st sho|w",
    "rollup": "ro|llup",
    "archive": "ar|chive",
    "help": "he|lp",
    "version": "vers|ion",
}
_ENTITIES = {
    "account": "acc|ounts acct|s",
    "association": "ass|ociations",
    "cluster": "cl|usters",
    "qos": "q|os",
    "tres": "tre|s",
    "user": "u|sers",
    "wckey": "w|ckeys",
}
REFUSED_WORDS = {
    "coo|rdinators": "only administrators change accounts",
    "j|obs run|awayjobs": "a job's record is the dispatcher's own, and cannot disagree with it",
    "con|figuration reconf|igure shu|tdown stat|s cle|ar": "there is no database daemon to ask",
    "du|mp lo|ad": "`batchyard backup` carries the accounts",
    "ev|ents fed|erations prob|lems rese|rvations reso|urces tra|nsactions txn": "there is no such list",
}
_NOTHING = {"add": "new added.", "modify": "modified", "delete": "deleted"}

_DECISION_SECONDS = 30
_AGE = re.compile(r"([0-9]{1,5})(d|days?|m|months?|)", re.IGNORECASE)


def _meaning(word: str, known: dict[str, str]) -> str | None:
    found = next((name for name, spellings in known.items() if keyword(word, spellings.split())), None)
    for names, reason in () if found else REFUSED_WORDS.items():
        if keyword(word, names.split()):
            raise CommandError(f"sacctmgr: error: {word} is not supported: {reason}")
    return found


async def run(session: Session) -> int:
    read = await OPTIONS.read(session)
    if read is None:
        return 0
    found, words = read
    options = dict(found)
    if not words:
        raise CommandError(f"sacctmgr: error: there is no interactive mode.\nUsage: {OPTIONS.usage}")
    verb = _meaning(words[0], _VERBS)
    if verb is None:
        raise CommandError(f"invalid keyword: {words[0]}")
    if verb in ("help", "version"):
        session.out(OPTIONS.help() if verb == "help" else f"slurm {SLURM_VERSION}\n")
        return 0
    if verb == "list":
        await _list(session, Layout("sacctmgr", found), words[1:], "associations" in options)
        return 0
    if "readonly" in options:
        raise CommandError("Can't run this command in readonly mode.")
    try:
        if verb in _NOTHING:
            return await _change(session, verb, words[1:], ask="immediate" not in options)
        request = _rollup(session, words[1:]) if verb == "rollup" else _archive(session, words[1:])
        if "immediate" in options or not request.archive or await _agrees(session, "archive and purge"):
            await session.call(request)
    except RequestError as error:
        if error.code is ErrorCode.INVALID_ACCOUNTING:
            raise CommandError(" " + error.detail.replace("\n", "\n ")) from None
        if error.code is ErrorCode.ACCESS_DENIED:
            raise CommandError(f" {error.detail}\n Error with request: {error_text(error)}") from None
        raise
    return 0


def _entity(verb: str, words: Sequence[str], allowed: Sequence[str]) -> str:
    entity = _meaning(words[0], _ENTITIES) if words else None
    if entity is None or entity not in allowed:
        names = ", ".join(f'"{name.title()}"' for name in allowed)
        raise CommandError(f"No valid entity in {verb} command\nInput line must include one of {names}")
    return entity


async def _list(session: Session, layout: Layout, words: Sequence[str], associations: bool) -> None:
    entity = _entity("list", words, list(_ENTITIES))
    if entity == "tres":
        await listings.show_tres(session, layout, words[1:])
    elif entity == "qos":
        await qos.show(session, layout, words[1:])
    else:
        await listings.show(session, layout, entity, [*words[1:], *["withassoc"] * associations])


async def _change(session: Session, verb: str, words: Sequence[str], *, ask: bool) -> int:
    cluster = await session.cluster_name()
    if verb == "add" and words and _meaning(words[0], _ENTITIES) == "cluster":
        if Terms(words[1:], "n|ames", bare="names").list("names", lower=True) != (cluster.lower(),):
            raise CommandError(f" A dispatcher serves the one cluster of its manifest, which is {cluster}.")
        session.out(f" This cluster {cluster} already exists.  Not adding.\n")
        return 1
    entities = ("account", "qos", "user", *["cluster"] * (verb == "modify"))
    edit = changes.read(verb, _entity(verb, words, entities), words[1:], cluster)
    text = changes.describe(edit, await session.call(ChangeAccounts(edit, test_only=ask)), cluster)
    await session.say("changes", text or f" Nothing {_NOTHING[verb]}\n")
    if text and ask and await _agrees(session, "commit changes"):
        await session.call(ChangeAccounts(edit))
    return 0 if text else 1


async def _agrees(session: Session, action: str) -> bool:
    question = f"Would you like to {action}? (You have {_DECISION_SECONDS} seconds to decide)\n(N/y): "
    await session.say("question", question)
    answer = b""
    with suppress(TimeoutError):
        _, answer = await asyncio.wait_for(session.process.read_input(Stream.STDIN, 0), _DECISION_SECONDS)
    agreed = answer.lstrip()[:1].lower() == b"y"
    session.out("\n" if agreed else "\n Changes Discarded\n")
    return agreed


def _rollup(session: Session, words: Sequence[str]) -> RunRollup:
    if len(words) > 2:
        raise CommandError(" rollup takes a start and an end; to archive, use `archive dump`")
    since, until = (*(moment(session, word) for word in words), 0, 0)[:2]
    return RunRollup(since, until)


def _archive(session: Session, words: Sequence[str]) -> RunRollup:
    action = keyword(words[0], ("d|ump", "l|oad")) if words else None
    if action is None:
        raise CommandError('No valid entity in archive command\nInput line must include, "Dump", or "load"')
    if action == "load":
        file = Terms(words[1:], "f|ile", bare="file", unknown="Unknown option").text("file")
        if not file:
            raise CommandError(" archive load needs File=PATH")
        return RunRollup(load=os.path.join(session.cwd, file))
    together = "one age, PurgeJobAfter, holds for every kind of record"
    refused = {
        "purgee|ventafter purger|esvafter purges|tepafter purgesu|spendafter purgeu|sageafter": together
    }
    terms = Terms(words[1:], "d|irectory purgej|obafter", "j|obs", refused=refused, unknown="Unknown option")
    age = _AGE.fullmatch(terms.text("purgejobafter"))
    if not age or not terms.text("directory"):
        raise CommandError(" archive dump needs Directory=PATH and PurgeJobAfter=NUMBER, of months or `days`")
    days = int(age[1]) * (1 if age[2].lower().startswith("d") else 31)
    return RunRollup(archive=os.path.join(session.cwd, terms.text("directory")), keep_days=days)
