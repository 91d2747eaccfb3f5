"""A real Redis Cluster on loopback."""

import contextlib

from redis.crc import key_slot

from tests.support.redis_server import RedisServer
from tests.support.wait import free_port, wait_until

SLOTS = 16384


class Node(RedisServer):
    def __init__(self, folder, *options, program="redis-server"):
        self.bus_port = free_port()
        cluster = "--cluster-enabled", "yes", "--cluster-port", str(self.bus_port)
        quick_sync = "--repl-diskless-sync-delay", "0"
        super().__init__(folder, *cluster, *quick_sync, *options, program=program)
        self.address = f"127.0.0.1:{self.port}"

    def cluster(self, *words):
        return self.client.execute_command("CLUSTER", *words)

    def count_keys(self, prefix):
        return self.cluster("COUNTKEYSINSLOT", slot_of(prefix))

    def is_primary(self):
        return self.client.info("replication")["role"] == "master"


class RedisCluster(contextlib.ExitStack):
    """The primaries share the slots equally, in order. `replicas[n]` follows `primaries[n]`."""

    def __init__(self, folder, size, *options, replicated=False, program="redis-server"):
        super().__init__()
        count = size * 2 if replicated else size
        self.nodes = [Node(folder / f"node-{n}", *options, program=program) for n in range(count)]
        self.primaries, self.replicas = self.nodes[:size], self.nodes[size:]
        self.url = "redis+cluster://" + ",".join(node.address for node in self.primaries)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self._join()
            self.push(stack.pop_all())
        return self

    def _join(self):
        size = len(self.primaries)
        for n, node in enumerate(self.primaries):
            node.cluster("ADDSLOTSRANGE", SLOTS * n // size, SLOTS * (n + 1) // size - 1)
        for n, node in enumerate(self.nodes):
            node.cluster("SET-CONFIG-EPOCH", n + 1)
            for other in self.nodes[:n]:
                node.cluster("MEET", "127.0.0.1", other.port, other.bus_port)
        self._wait_for_all(lambda node: b"cluster_state:ok" in node.cluster("INFO"))
        for primary, replica in zip(self.primaries, self.replicas, strict=False):
            replica.cluster("REPLICATE", primary.cluster("MYID"))
        for primary, replica in zip(self.primaries, self.replicas, strict=False):
            wait_for_replication(primary, replica)
        self._wait_for_all(lambda node: node.cluster("NODES").count(b"slave") == len(self.replicas))

    def _wait_for_all(self, condition):
        wait_until(lambda: all(map(condition, self.nodes)), what="the nodes to agree")


def slot_of(prefix):
    return key_slot(prefix.encode())


def wait_for_replication(primary, replica):
    """Return once the replica has everything that the primary has now."""

    def caught_up():
        state = replica.client.info("replication")
        return state.get("master_link_status") == "up" and state["slave_repl_offset"] >= written

    written = primary.client.info("replication")["master_repl_offset"]
    wait_until(caught_up)


def begin_move(prefix, source, target):
    target.cluster("SETSLOT", slot_of(prefix), "IMPORTING", source.cluster("MYID"))
    source.cluster("SETSLOT", slot_of(prefix), "MIGRATING", target.cluster("MYID"))


def move_keys(keys, source, target):
    source.client.migrate("127.0.0.1", target.port, keys, 0, 60_000)


def finish_move(prefix, source, target):
    while keys := source.cluster("GETKEYSINSLOT", slot_of(prefix), 1000):
        move_keys(keys, source, target)
    for node in target, source:
        node.cluster("SETSLOT", slot_of(prefix), "NODE", target.cluster("MYID"))
