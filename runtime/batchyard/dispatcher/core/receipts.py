"""Replies to requests that changed something, kept for far longer than any client retries."""

from collections import OrderedDict

from batchyard.dispatcher.core.events import Asked
from batchyard.store.records import Changes, Receipt

KEEP_SECONDS = 900


class Receipts:
    def __init__(self, stored: list[Receipt]) -> None:
        self._kept = OrderedDict(((each.uid, each.request_id), (0.0, each)) for each in stored)
        self._serial = stored[-1].serial if stored else 0

    def find(self, call: Asked) -> bytes | None:
        kept = self._kept.get((call.caller.uid, call.request_id))
        return kept[1].reply if kept else None

    def add(self, call: Asked, reply: bytes, uptime: float, changes: Changes) -> None:
        self._serial += 1
        receipt = Receipt(self._serial, call.caller.uid, call.request_id, reply)
        self._kept[receipt.uid, receipt.request_id] = (uptime, receipt)
        changes.receipts.append(receipt)

    def expire(self, uptime: float, changes: Changes) -> None:
        while self._kept and next(iter(self._kept.values()))[0] < uptime - KEEP_SECONDS:
            changes.expired_receipt = self._kept.popitem(last=False)[1][1].serial
