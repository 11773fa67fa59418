"""Nodes that connect before the dispatcher can take them."""

from unittest.mock import Mock

from batchyard.dispatcher.core.events import NodeSaid
from batchyard.dispatcher.peers import Peers
from batchyard.model.node import Address
from batchyard.transport.orders import JobEnded, Register
from batchyard.transport.tls import Peer, Role


def test_they_keep_their_links_and_are_heard_in_order_unless_they_have_left():
    events = []
    peers = Peers(Mock(), events.append)
    said = [Register("spool/1", Address("host", 1), 0, (), ()), JobEnded(1, 0)]
    links = [Mock(purpose="orders", peer=Peer(Role.NODE, name)) for name in ("n1", "n2")]
    stays, leaves = map(peers.greet, links)
    for message in said:
        stays.received(message)
        leaves.received(message)
    leaves.closed()
    assert events == []
    peers.welcome_nodes()
    assert [(type(event), event.node, event.message) for event in events] == [
        (NodeSaid, "n1", each) for each in said
    ]
    links[0].close.assert_not_called()
