"""The dispatcher's ends of its links with gateways and nodes: messages in, events out."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.msgpack import Decoder

from batchyard.dispatcher.core.events import Asked, Event, NodeSaid, NodeSilent, Respond, Withdrawn
from batchyard.dispatcher.fanout import FanOut
from batchyard.model.errors import ErrorCode
from batchyard.model.limits import MAX_REQUEST_BYTES
from batchyard.transport.link import Handler, Link
from batchyard.transport.orders import FromNode, Received, Refused, Register, Welcome
from batchyard.transport.requests import Abandon, Answer, AnyRequest, Call, Failure, Ping
from batchyard.transport.tls import Role

_request: Decoder[AnyRequest] = Decoder(AnyRequest)


class Peers:
    def __init__(self, fanout: FanOut, post: Callable[[Event], None]) -> None:
        self.fanout = fanout
        self.post = post
        self.calls: dict[Asked, tuple[_Gateway, int]] = {}
        """Those not yet answered."""
        self.nodes: dict[str, _Node] = {}
        self.nodes_welcome = False
        self.early: dict[_Node, list[FromNode]] = {}
        """What nodes said before they were welcome. Turned away, they would shake hands over and over."""

    def greet(self, link: Link[Any]) -> Handler[Any] | None:
        if link.purpose == "requests" and link.peer.role is not Role.DISPATCHER:
            return _Gateway(self, link)
        if link.purpose == "orders" and link.peer.role is Role.NODE:
            return _Node(self, link)
        return None

    def answer(self, call: Asked, reply: bytes | Failure) -> None:
        if call in self.calls:
            gateway, number = self.calls.pop(call)
            del gateway.calls[number]
            if isinstance(reply, Failure):
                gateway.link.send(Answer(number, failure=reply))
            else:
                gateway.link.send(Answer(number, msgspec.Raw(reply)))

    def respond(self, response: Respond) -> None:
        name, asked = response.to.node, response.to.message
        node = self.nodes.get(name)
        if node and (asked is node.registration if isinstance(asked, Register) else node.welcomed):
            node.link.send(response.message)
            if isinstance(response.message, Welcome):
                node.welcomed = True
                self.fanout.attach(name, node.link)
            elif isinstance(response.message, Refused):
                node.link.close()

    def welcome_nodes(self) -> None:
        self.nodes_welcome = True
        early, self.early = self.early, {}
        for node, messages in early.items():
            for message in messages:
                if node.link.open:
                    node.received(message)

    def drop_nodes(self) -> None:
        self.nodes_welcome = False
        for node in list(self.nodes.values()):
            node.link.close()


class _Gateway:
    decoder: Decoder[Call | Abandon | Ping] = Decoder(Call | Abandon | Ping)

    def __init__(self, peers: Peers, link: Link[Any]) -> None:
        self._peers = peers
        self.link = link
        self.calls: dict[int, Asked] = {}

    def received(self, message: Call | Abandon | Ping) -> None:
        if isinstance(message, Ping):
            self.link.send(message)
            return
        self._withdraw(message.number)
        if isinstance(message, Abandon):
            return
        if len(message.request) > MAX_REQUEST_BYTES:
            failure = Failure(ErrorCode.TOO_LARGE, f"a request may have at most {MAX_REQUEST_BYTES} bytes")
            self.link.send(Answer(message.number, failure=failure))
            return
        try:
            request = _request.decode(message.request)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self.link.send(Answer(message.number, failure=Failure(ErrorCode.INVALID_REQUEST, str(error))))
            return
        call = Asked(message.request_id, message.caller, self.link.peer, request, self.link.earlier)
        self.calls[message.number] = call
        self._peers.calls[call] = (self, message.number)
        self._peers.post(call)

    def closed(self) -> None:
        for number in list(self.calls):
            self._withdraw(number)

    def _withdraw(self, number: int) -> None:
        if call := self.calls.pop(number, None):
            del self._peers.calls[call]
            self._peers.post(Withdrawn(call))


class _Node:
    decoder: Decoder[FromNode] = Decoder(FromNode)

    def __init__(self, peers: Peers, link: Link[Any]) -> None:
        self._peers = peers
        self._name = link.peer.name
        self.link = link
        self.registration: Register | None = None
        self.welcomed = False

    def received(self, message: FromNode) -> None:
        peers = self._peers
        if not peers.nodes_welcome:
            peers.early.setdefault(self, []).append(message)
            return
        if self.registration is None and isinstance(message, Register):
            if earlier := peers.nodes.get(self._name):
                earlier.link.close()
            peers.nodes[self._name], self.registration = self, message
        elif self.registration is None or isinstance(message, Register):
            self.link.close()
            return
        peers.fanout.heard(self._name)
        if isinstance(message, Received):
            peers.fanout.acknowledged(self._name, message.orders)
        else:
            peers.post(NodeSaid(self._name, message))

    def closed(self) -> None:
        peers = self._peers
        peers.early.pop(self, None)
        if peers.nodes.get(self._name) is self:
            del peers.nodes[self._name]
            # Any more than the timeout was this process's own pause.
            peers.post(NodeSilent(self._name, min(peers.fanout.detach(self._name), peers.fanout.timeout)))
