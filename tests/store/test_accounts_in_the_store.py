import asyncio
from contextlib import closing

from alembic import command
from alembic.config import Config
from msgspec.msgpack import decode, encode

from batchyard.dispatcher.accounting import Accounting
from batchyard.model.accounts import Association, WCKey
from batchyard.model.qos import Consumption, Limits, Qos
from batchyard.model.statements import Statement, StatementQuery
from batchyard.store import migrations, reader, schema
from batchyard.store.database import migrate, open_engine, transaction
from batchyard.store.records import Changes
from batchyard.store.schema import control
from batchyard.store.term import Claimant
from batchyard.store.usage import own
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


def test_a_store_from_before_qos_is_read_and_then_takes_them(database_url):
    engine, config, lab = open_engine(database_url), Config(), {"id": 3, "account": "lab", "parent": "root"}
    config.set_main_option("script_location", migrations.__path__[0])
    with transaction(engine, write=True) as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.execute(schema.associations.insert().values(id=3, record=encode(lab)))
        before = reader.roster(connection)
    assert (before.associations[-1], [qos.name for qos in before.qos]) == (Association(**lab), ["normal"])
    migrate(engine)
    epoch, high = Claimant(engine).take_unless_in_use(), Qos(2, "high", limits=Limits(grp_tres={"cpu": 4}))
    with closing(Writer(engine, epoch)) as writer:
        for seconds in 1.5, 2.5:
            usage = [Consumption("lab", "ana", seconds={"billing": seconds}, at=9)]
            writer.commit(writer.prepare(Changes(qos={2: high}, consumption=usage)), 1)
    loaded = reader.load(engine, epoch)
    engine.dispose()
    assert loaded.roster.associations == before.associations
    assert (loaded.roster.qos[1:], loaded.consumption) == ([high], usage)


def test_the_first_releases_capacity_reads_the_same_before_and_after_the_migration(database_url):
    engine, config = open_engine(database_url), Config()
    config.set_main_option("script_location", migrations.__path__[0])
    with transaction(engine, write=True) as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.exec_driver_sql(
            "INSERT INTO node_events (time, node, state, reason, cpus, memory, gpus) "
            "VALUES (9, 'n1', 'up', '', 8, 1000, 2)"
        )
        before = [event for _, event in own.events(connection, 0)]
    migrate(engine)
    with transaction(engine) as connection:
        after = [event for _, event in own.events(connection, 0)]
    engine.dispose()
    assert (after, [event.tres for event in before]) == (
        before,
        ["billing=8,cpu=8,gres/gpu=2,mem=1000,node=1"],
    )
