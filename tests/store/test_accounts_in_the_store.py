import asyncio
from contextlib import closing

from msgspec.msgpack import decode

from batchyard.dispatcher.accounting import Accounting
from batchyard.model.accounts import Association, WCKey
from batchyard.model.statements import Statement, StatementQuery
from batchyard.store import reader
from batchyard.store.records import Changes
from batchyard.store.schema import control
from batchyard.store.term import Claimant
from batchyard.store.usage.database import Databases
from batchyard.store.writer import Writer
from batchyard.transport.requests import Done, GetStatements, RunRollup


def test_accounts_are_loaded_and_reported_and_the_rollup_finds_the_store(engine):
    epoch, account, key = (
        Claimant(engine).take_unless_in_use(),
        Association(3, "lab", "", "root"),
        WCKey(1, "k", "u"),
    )
    with engine.begin() as connection:
        connection.execute(control.update().values(cluster="site"))
    with closing(Writer(engine, epoch)) as writer:
        writer.commit(writer.prepare(Changes(associations={3: account}, wckeys={1: key})), 1)
    roster = reader.load(engine, epoch).roster
    assert ([row.account for row in roster.associations], roster.wckeys) == (["root", "root", "lab"], [key])
    with closing(Databases(engine)) as databases:
        answer = Accounting(engine, databases).answer
        assert decode(asyncio.run(answer(RunRollup())), type=Done) == Done()
        reply = asyncio.run(answer(GetStatements(StatementQuery(roster=True))))
    assert [(each.cluster, each.roster) for each in decode(reply, type=list[Statement])] == [("site", roster)]
