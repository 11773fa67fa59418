"""Random requests on random hardware, judged by rules that share no code with placement."""

import random
from collections import Counter
from itertools import combinations

import pytest

from batchyard.model import hostlist
from batchyard.model.node import Node
from batchyard.model.resources import Resources, deal, total
from batchyard.model.topology import NetworkSwitch, Topology
from batchyard.plugins.sched.placement import eligible, needs, place, room
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.topology.tree import Tree

NAMES = [f"n{number}" for number in range(9)]
LEAVES = {"a": NAMES[:2], "b": NAMES[2:5], "c": NAMES[5:]}
TREE = Topology(
    switches=(
        *(NetworkSwitch(name, hostlist.compress(nodes)) for name, nodes in LEAVES.items()),
        NetworkSwitch("top", switches="a,b,c"),
    )
)
CONSTRAINTS = {
    "": lambda sets: True,
    "x": lambda sets: all("x" in each for each in sets),
    "x&(y|z)": lambda sets: all("x" in each and each & {"y", "z"} for each in sets),
    "[y|z]": lambda sets: any(all(feature in each for each in sets) for feature in "yz"),
    "[y*1&z*1]": lambda sets: any(
        ("y" in a and "z" in b) or ("z" in a and "y" in b) for a, b in combinations(sets, 2)
    ),
}


def random_pool(rng, tree):
    nodes, weights = [], rng.choice([[1], [1, 1, 5]])
    for name in NAMES:
        types = rng.choice([(), ("a", "a"), ("a", "b", "a", "b")])
        node = Node(name, "n", rng.choice([2, 4, 8]), rng.choice([400, 1600]), len(types), gpu_types=types)
        node.gres = rng.choice([{}, {"f:p": 1, "f:q": 2}])
        node.features, node.weight = tuple(rng.sample("xyz", rng.randint(1, 3))), rng.choice(weights)
        nodes.append(node)
    return Pool(nodes, Tree(TREE, NAMES) if tree else None)


def random_request(rng):
    def maybe(chance, *values):
        return rng.choice(values) if rng.random() < chance else None

    least = maybe(0.4, 1, 2, 3)
    fields = {"min_nodes": least, "max_nodes": least and maybe(0.3, 4), "tasks": maybe(0.5, 3, 4, 9, 14)}
    by_gpu = {"gpus": 3, "tasks_per_gpu": 2, "tasks": 6}
    fields |= rng.choice(
        [{}, {}, {"gpus": rng.randint(3, 7)}, {"gpus_per_node": 2}, {"gpus_per_task": 1}, by_gpu]
    )
    memory = [{"memory_per_cpu": 100}, {"memory_per_node": 300}]
    if fields.keys() & {"gpus", "gpus_per_node", "gpus_per_task"}:
        fields |= {"gpu_type": maybe(0.4, "a", "b") or "", "cpus_per_gpu": maybe(0.3, 2)}
        memory.append({"memory_per_gpu": 300})
    return Resources(
        **fields | rng.choice(memory),
        cpus_per_task=maybe(0.2, 2),
        gres=maybe(0.2, (("f", 2),), (("f", 1), ("f:p", 1))) or (),
        constraint=maybe(0.4, *CONSTRAINTS) or "" if least != 1 else "",
        required_nodes=maybe(0.1, *((name,) for name in NAMES)) or (),
        excluded_nodes=maybe(0.1, ("n3", "n4")) or (),
        switches=maybe(0.2, 1, 2),
        **{flag: rng.random() < 0.1 for flag in ("exclusive", "contiguous", "spread")},
    )


def leaves_of(names):
    return sum(not set(nodes).isdisjoint(names) for nodes in LEAVES.values())


def check_free(pool, share):
    slot = pool.slots[share.node]
    assert set(share.cpus) <= set(slot.cpus)
    assert set(share.gpus) <= set(slot.gpus)
    assert share.memory <= slot.memory
    assert all(0 < count <= slot.gres[key] for key, count in share.gres)
    assert share.gpu_types == tuple(slot.node.gpu_types[gpu] for gpu in share.gpus)


def check_honoured(pool, asked, shares, tree):
    names = [share.node for share in shares]
    assert len(set(names)) == len(names) >= (asked.min_nodes or 1)
    assert len(names) <= (asked.max_nodes or asked.min_nodes or len(NAMES))
    assert set(asked.required_nodes) <= set(names) <= set(NAMES) - set(asked.excluded_nodes)
    assert not pool.mask(names) & ~eligible(pool, asked)
    assert CONSTRAINTS[asked.constraint]([set(pool.slots[name].node.features) for name in names])
    assert not asked.contiguous or " ".join(names) in " ".join(NAMES)
    if tree and asked.switches and not (asked.contiguous or asked.spread):
        assert leaves_of(names) <= asked.switches
    assert not asked.tasks or sum(share.tasks for share in shares) == asked.tasks
    of_type = [[kind for kind in share.gpu_types if asked.gpu_type in ("", kind)] for share in shares]
    if asked.gpus:
        assert all(of_type)
        assert sum(map(len, of_type)) >= asked.gpus
        assert asked.exclusive or total(shares).gpus == asked.gpus
    bounds = needs(asked)
    for share, gpus in zip(shares, of_type, strict=True):
        assert len(share.cpus) >= share.tasks * (asked.cpus_per_task or 1) > 0
        assert len(gpus) >= max(asked.gpus_per_node or 0, (asked.gpus_per_task or 0) * share.tasks)
        has = Counter(
            dict(total((share,)).gres), cpu=len(share.cpus), memory=share.memory, gpu=len(share.gpus)
        )
        assert has >= Counter(bounds.node)
        assert has["f"] >= sum(count for _, count in asked.gres)
        if asked.exclusive:
            assert len(share.cpus) == pool.slots[share.node].node.cpus
        else:
            assert len(share.cpus) >= len(gpus) * (asked.cpus_per_gpu or 0)
            assert not asked.tasks_per_gpu or share.tasks == len(gpus) * asked.tasks_per_gpu
            each = (asked.memory_per_cpu or 0) * len(share.cpus) or (asked.memory_per_gpu or 0) * len(gpus)
            assert share.memory == (each or asked.memory_per_node)
    whole = total(shares)
    has = Counter(dict(whole.gres), cpu=whole.cpus, memory=whole.memory, gpu=whole.gpus)
    assert all(has[key] >= count * bounds.units for key, count in bounds.unit.items())


def possible_sets(pool, asked):
    """By trying them all, for requests with one total to meet."""
    rooms = {slot.node.name: room(slot, asked) for slot in pool.each(eligible(pool, asked))}
    least = asked.min_nodes or 1
    most = min(asked.max_nodes or asked.min_nodes or len(NAMES), asked.tasks or len(NAMES))
    for count in range(least, most + 1):
        for names in combinations([name for name in rooms if rooms[name]], count):
            enough = sum(map(rooms.get, names)) >= (asked.tasks or 0)
            in_order = not asked.contiguous or " ".join(names) in " ".join(NAMES)
            if enough and in_order and set(asked.required_nodes) <= set(names):
                yield names


@pytest.mark.parametrize("tree", [False, True])
def test_placement_gives_what_was_asked_of_what_is_free_and_misses_no_chance(tree):
    placed = 0
    for seed in range(60):
        rng, held = random.Random(seed), []
        pool = random_pool(rng, tree)
        for _ in range(40):
            asked, source = random_request(rng), rng.choice([None, None, pool.each])
            shares = place(pool, (1 << len(NAMES)) - 1, asked, each=source)
            if not (asked.gpus or "[" in asked.constraint or (tree and asked.switches)):
                assert bool(shares) == any(possible_sets(pool, asked)), (seed, asked)
            if shares:
                check_honoured(pool, asked, shares, tree)
                for share in shares:
                    check_free(pool, share)
                    pool.take(share)
                held.append(shares)
                placed += 1
            elif held:
                for share in held.pop(rng.randrange(len(held))):
                    pool.give_back(share)
    assert placed > 500


def test_a_job_lies_on_the_fewest_leaves():
    for seed in range(300):
        rng = random.Random(seed)
        pool = Pool([Node(name, "n", 4, 400) for name in NAMES], Tree(TREE, NAMES))
        for name in rng.choices(NAMES, k=6):
            for share in (
                place(pool, pool.mask([name]), Resources(tasks=rng.randint(1, 4), memory_per_cpu=1)) or ()
            ):
                pool.take(share)
        size = rng.choice([{"min_nodes": rng.randint(2, 7)}, {"tasks": rng.randint(2, 24)}])
        asked = Resources(memory_per_cpu=1, **size)
        shares = place(pool, (1 << len(NAMES)) - 1, asked) or ()
        fewest = min(map(leaves_of, possible_sets(pool, asked)), default=0)
        assert leaves_of([share.node for share in shares]) == fewest, seed


def test_units_are_dealt_as_evenly_as_the_rooms_allow():
    rng = random.Random(1)
    for _ in range(500):
        rooms = [rng.randint(1, 6) for _ in range(rng.randint(1, 5))]
        units = rng.randint(len(rooms), sum(rooms))
        counts = deal(units, rooms)
        assert sum(counts) == units
        assert all(
            min(most, max(counts) - 1) <= count <= most for count, most in zip(counts, rooms, strict=True)
        )


def test_a_plain_job_looks_at_no_more_slots_than_it_takes():
    pool, seen = Pool(Node(f"n{number}", "n", 4, 400) for number in range(100)), []

    def backwards(mask):
        for slot in reversed(list(pool.each(mask))):
            seen.append(slot.node.name)
            yield slot

    shares = place(pool, (1 << 100) - 1, Resources(tasks=10, memory_per_cpu=1), each=backwards)
    assert [share.node for share in shares] == seen[::-1] == ["n97", "n98", "n99"]
