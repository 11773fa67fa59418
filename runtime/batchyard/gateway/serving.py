"""Serves a connection's first frame: a command line from the thin client, or a typed request."""

import logging

import msgspec

from batchyard.gateway import thin
from batchyard.gateway.connection import Connection
from batchyard.gateway.session import CommandSession
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.process import Identity
from batchyard.slurm.commands import COMMANDS
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import CommandError
from batchyard.transport.requests import AnyRequest, Failure

log = logging.getLogger(__name__)
_MAX_REQUEST_ID = 200
_requests: msgspec.msgpack.Decoder[AnyRequest] = msgspec.msgpack.Decoder(AnyRequest)


async def serve(connection: Connection, kind: int, fields: list[bytes]) -> None:
    try:
        if kind not in (thin.COMMAND, thin.REQUEST) or fields[:1] != [thin.VERSION]:
            raise ValueError("this is not a command of this gateway's version")
        services = connection.services
        if services.owner not in (None, connection.uid):
            raise RequestError(ErrorCode.ACCESS_DENIED, f"this cluster serves only uid {services.owner}")
        identity = await services.directory.identity(connection.uid, connection.gid, connection.groups)
        if kind == thin.REQUEST:
            await _forward(connection, identity, *fields[1:3])
        else:
            session = CommandSession(connection, identity, fields[1:])
            services.commands[session.command if session.command in COMMANDS else "unknown"] += 1
            await _run(session)
    except RequestError as error:
        if kind == thin.REQUEST:
            connection.finish(thin.FAILURE, msgspec.msgpack.encode(Failure(error.code, error.detail)))
        else:
            connection.refuse(error_text(error))
    except (ValueError, TypeError) as error:
        connection.refuse(f"malformed input: {error}")


async def _forward(connection: Connection, identity: Identity, name: bytes, body: bytes) -> None:
    try:
        # Decoded here, because bytes that the dispatcher could not even skip would break everybody's link.
        request = _requests.decode(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RequestError(ErrorCode.INVALID_REQUEST, str(error)) from None
    if not 0 < len(name) <= _MAX_REQUEST_ID:
        raise RequestError(ErrorCode.INVALID_REQUEST, f"a request id has 1 to {_MAX_REQUEST_ID} bytes")
    reply = await connection.services.upstream.call(request, f"typed/{name.decode()}", identity)
    connection.finish(thin.REPLY, bytes(reply))


async def _run(session: CommandSession) -> None:
    try:
        session.exit(await _exit_code(session))
    finally:
        session.end()


async def _exit_code(session: CommandSession) -> int:
    try:
        if session.command not in COMMANDS:
            raise CommandError(f"{session.command}: error: this gateway has no such command")
        return await COMMANDS[session.command](session)
    except CommandError as error:
        session.err(f"{error.text}\n")
        return error.exit_code
    except RequestError as error:
        session.err(f"{session.command}: error: {error_text(error)}\n")
    except Exception as error:
        log.exception("%s of uid %d failed", session.command, session.identity.uid)
        session.err(f"{session.command}: error: a fault in Batchyard ({error!r}); see the gateway's log\n")
    return 1
