"""A shepherd's life: take a launch, claim it, run it, record its end, and wait for the next."""

import os
import socket
import time
from contextlib import suppress

import msgspec

from batchyard.containers import protocol
from batchyard.containers.protocol import Claim, Declined, Ended, Hello, Launch
from batchyard.containers.shepherd.children import Complaint
from batchyard.containers.shepherd.extern_run import ExternRun
from batchyard.containers.shepherd.hook_run import HookRun
from batchyard.containers.shepherd.loop import Loop, Sender
from batchyard.containers.shepherd.run import Run
from batchyard.containers.shepherd.starter import Starter
from batchyard.containers.shepherd.step_run import StepRun
from batchyard.containers.spool import Spool, write_all
from batchyard.containers.toolkit import log_line
from batchyard.model.step import EXTERN_STEP
from batchyard.transport.framing import FrameReader, frame
from batchyard.transport.orders import StepEnded

_decode = msgspec.msgpack.Decoder(protocol.ToShepherd).decode


class Shepherd:
    """It exits when it has neither a step nor a service."""

    def __init__(self, spool: Spool, name: str, listener: socket.socket) -> None:
        self.spool = spool
        self.loop = Loop()
        complaints = os.memfd_create("complaints")
        self.complaint = Complaint(complaints)
        self.starter = Starter(complaints)
        self._name = name
        self._listener = listener
        self._service: Sender | None = None
        self._run: Run | None = None
        self._step_file = -1
        self.loop.on_child(self._on_child)
        self.loop.read(listener.fileno(), self._on_new_service)
        self._accept()

    def serve(self) -> None:
        while self.loop.until(lambda: self._run or not self._service) and self._run:
            if not self._run.launch.work or self._run.launch.profile:
                self.starter.dismiss()
            self._record(self._run.execute())
            self._run = None
        self.starter.dismiss()

    def send(self, message: protocol.FromShepherd) -> None:
        """Dropped while there is no service. Whatever matters is said again to the next one."""
        if self._service:
            self._service.send(frame(message))

    def _accept(self) -> None:
        descriptor = self._listener.accept()[0].detach()
        os.set_blocking(descriptor, False)
        self._service = Sender(self.loop.write, descriptor)
        self._reader = FrameReader(protocol.MAX_MESSAGE_BYTES)
        self.loop.read(descriptor, self._on_readable)

    def _on_new_service(self) -> None:
        # The last one is dead, but a launch that it sent may still be on its way.
        while self._service and self._receive():
            pass
        self._disconnect()
        self._accept()
        self.send(Hello(protocol.VERSION))
        if self._run:
            self._run.repeat_reports()

    def _disconnect(self) -> None:
        if self._service:
            self.loop.close(self._service.descriptor)
            self._service = None
            if self._run:
                self._run.service_gone()

    def _on_readable(self) -> None:
        self._receive()

    def _receive(self) -> bool:
        assert self._service
        try:
            data = os.read(self._service.descriptor, 1 << 16)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            self._disconnect()
        for body in self._reader.feed(data):
            try:
                message = _decode(body)
            except msgspec.DecodeError as error:
                log_line("WARNING", f"a shepherd passes over a message from a newer service: {error}")
                continue
            if isinstance(message, Launch):
                self._claim(message)
            elif self._run:
                self._run.received(message)
        return bool(data)

    def _claim(self, launch: Launch) -> None:
        key = launch.record.job.id, launch.record.job.attempt, launch.number
        claim = Claim(protocol.VERSION, self._name, launch.step, launch.credential)
        try:
            self._step_file = self.spool.claim(*key, claim)
        except FileExistsError:
            self.send(Declined())
        except OSError as error:
            report = StepEnded(*key, int(time.time()), cause="lost")
            self.send(Ended(report, f"Cannot write to the spool: {error.strerror}", unstarted=True))
        else:
            kind = ExternRun if launch.number == EXTERN_STEP else StepRun if launch.step else HookRun
            self._run = kind(self, launch)

    def _record(self, ended: Ended) -> None:
        with suppress(OSError):  # on a full disk, the service may still hear of it
            write_all(self._step_file, frame(ended))
        os.close(self._step_file)
        self.send(ended)
        if not self._service:
            self.spool.sync(ended.report.job, ended.report.attempt, ended.report.step)

    def _on_child(self) -> None:
        if self._run:
            self._run.reap()
