import asyncio
import logging

import msgspec

from batchyard.dispatcher.fanout import FanOut
from batchyard.transport.orders import Forget, SignalSteps, ToNode


class Wire:
    def __init__(self, fanout, name):
        self.fanout, self.name, self.got, self.open = fanout, name, [], True
        fanout.attach(name, self)

    def send_frame(self, data):
        self.got.append(msgspec.msgpack.decode(data[4:], type=ToNode))

    def acknowledge(self):
        self.fanout.heard(self.name)
        self.fanout.acknowledged(self.name, len(self.got))

    def close(self):
        self.open = False
        self.fanout.detach(self.name)


def scenario(test):
    def run(caplog):
        clock = [0.0]
        asyncio.run(test(FanOut(10, lambda: clock[0], window=2, width=3), clock, caplog))

    return run


@scenario
async def test_one_turn_sends_only_so_many_and_the_rest_follow(fanout, clock, caplog):
    wires = [Wire(fanout, f"n{index}") for index in range(5)]
    fanout.send([wire.name for wire in wires], Forget(1, 0))
    fanout.pump()
    assert [len(wire.got) for wire in wires] == [1, 1, 1, 0, 0]
    await asyncio.sleep(0)
    assert [wire.got for wire in wires] == [[Forget(1, 0)]] * 5


@scenario
async def test_a_dead_node_fills_only_its_own_window_and_is_timed_out(fanout, clock, caplog):
    dead, alive = Wire(fanout, "dead"), Wire(fanout, "alive")
    for job in range(20):
        fanout.send(["dead", "alive"], Forget(job, 0))
        fanout.pump()
        clock[0] += 0.6
        alive.acknowledge()
    assert (len(dead.got), [order.job for order in alive.got]) == (2, list(range(20)))
    fanout.watch()
    assert (dead.open, alive.open) == (False, True)
    assert "node dead is not responding" in caplog.text


@scenario
async def test_a_node_that_talks_but_takes_no_order_is_timed_out(fanout, clock, caplog):
    stuck = Wire(fanout, "stuck")
    fanout.send(["stuck"], Forget(1, 0))
    fanout.pump()
    clock[0] = 11
    fanout.heard("stuck")
    fanout.watch()
    assert not stuck.open


@scenario
async def test_a_signal_that_failed_is_sent_again_on_the_next_link(fanout, clock, caplog):
    first, signal = Wire(fanout, "n1"), SignalSteps(1, 0, 10, "steps", "id")
    fanout.send(["n1"], signal)
    fanout.send(["n1"], Forget(2, 0))
    fanout.pump()
    first.close()
    second = Wire(fanout, "n1")
    fanout.retry("n1")
    fanout.pump()
    assert second.got == [signal]


@scenario
async def test_an_operation_of_over_twice_the_timeout_is_logged(fanout, clock, caplog):
    slow = Wire(fanout, "slow")
    for job in range(6):
        fanout.send(["slow"], Forget(job, 0))
    fanout.pump()
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            assert not caplog.text
            clock[0] += 9
            slow.acknowledge()
    assert "sending Forget took 27.0 s" in caplog.text


@scenario
async def test_shutting_down_releases_every_waiter(fanout, clock, caplog):
    Wire(fanout, "n1")
    waiters = [asyncio.create_task(fanout.settled(fanout.send(["n1"], Forget(job, 0)))) for job in range(5)]
    fanout.pump()
    await asyncio.sleep(0)
    assert not any(waiter.done() for waiter in waiters)
    fanout.shut_down()
    assert await asyncio.wait_for(asyncio.gather(*waiters), 10) == [None] * 5
