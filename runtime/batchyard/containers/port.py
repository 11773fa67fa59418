"""The node's own port: relays steps' streams between gateways and shepherds, and answers as a witness."""

import hmac
from collections.abc import Callable
from itertools import count

import msgspec
from msgspec.structs import replace

from batchyard.containers.held_step import HeldStep
from batchyard.containers.holdings import Holdings
from batchyard.transport import streams
from batchyard.transport.link import Link
from batchyard.transport.streams import Attach, FromPort, Measure, ToPort

_MAX_EARLY_FRAMES = 64
_tokens = count(1)


class Channel:
    """Towards the shepherd it goes by a token of its own, since each gateway numbers its channels itself."""

    def __init__(self, port: "Port", opening: Attach | Measure) -> None:
        self._port = port
        self._holdings = port.holdings
        self._opening = opening
        self._key = opening.job, opening.attempt, opening.step
        self._token = next(_tokens)
        self._step: HeldStep | None = None
        self._early: list[ToPort] = [opening]

    def connect(self) -> None:
        step, attaching = self._holdings.step(self._key), isinstance(self._opening, Attach)
        if step and step.shepherd:
            if hmac.compare_digest(step.credential, self._opening.credential) and (
                step.credential or not attaching
            ):
                self._step = step
                step.listeners[self._token] = self._heard
                if attaching:
                    step.attachment = self._token
                early, self._early = self._early, []
                for message in early:
                    self.forward(message)
            else:
                self._gone("the credential is not this step's")
        elif not attaching or (step and step.ended) or self._holdings.is_forgotten(self._key):
            self._gone("the step is not running here")
        else:
            self._holdings.watchers.setdefault(self._key, []).append(self.connect)

    def forward(self, message: ToPort) -> None:
        step = self._step
        if step is None:
            if len(self._early) < _MAX_EARLY_FRAMES:
                self._early.append(message)
        elif step.shepherd and (step.attachment == self._token or isinstance(message, Measure)):
            step.shepherd.send(replace(message, channel=self._token))

    def close(self) -> None:
        self.forward(streams.Detach(0))
        self._port.channels.pop(self._opening.channel, None)
        if self._step:
            self._step.listeners.pop(self._token, None)
        elif self.connect in (watchers := self._holdings.watchers.get(self._key, [])):
            watchers.remove(self.connect)
            if not watchers:
                del self._holdings.watchers[self._key]

    def _heard(self, message: FromPort | None) -> None:
        assert self._step
        if message is not None:
            self._port.link.send(replace(message, channel=self._opening.channel))
        elif self._step.ended:
            self._gone("the step has ended here")
        else:  # it has another shepherd now
            self._early = [self._opening]
            self.connect()

    def _gone(self, reason: str) -> None:
        self._port.link.send(streams.Gone(self._opening.channel, reason))
        self.close()


class Port:
    """One link to the port."""

    decoder: msgspec.msgpack.Decoder[ToPort] = msgspec.msgpack.Decoder(ToPort)

    def __init__(self, link: Link[ToPort], holdings: Holdings, hears_dispatcher: Callable[[], bool]) -> None:
        self.link = link
        self.holdings = holdings
        self.channels: dict[int, Channel] = {}
        self._hears_dispatcher = hears_dispatcher

    def received(self, message: ToPort) -> None:
        channel = self.channels.get(message.channel)
        if isinstance(message, streams.AskWitness):
            self.link.send(streams.Testimony(message.channel, self._hears_dispatcher()))
        elif isinstance(message, Attach | Measure | streams.Detach):
            if channel:
                channel.close()
            if not isinstance(message, streams.Detach):
                self.channels[message.channel] = channel = Channel(self, message)
                channel.connect()
        elif channel:
            channel.forward(message)

    def closed(self) -> None:
        for channel in list(self.channels.values()):
            channel.close()
