"""Three Kafka nodes that reach each other only through proxies, so that the network can be cut."""

from contextlib import ExitStack, closing
from functools import cache, partial

import psutil

from tests.broker import Broker
from tests.proxies import Link

NODES = (1, 2, 3)
LISTENERS = ("PLAINTEXT", "CONTROLLER")
REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "replica.lag.time.max.ms": 15_000,
    "broker.session.timeout.ms": 12_000,
    "controller.quorum.fetch.timeout.ms": 6_000,
}
"""Kafka's own topics are replicated. For any other, the default stays at one replica."""


class SplittableCluster(ExitStack):
    """Each node is a broker and a controller. It runs for the length of a `with`."""

    def __init__(self, folder):
        super().__init__()
        self.nodes = {n: Broker(folder / f"node-{n}", settings=REPLICATED) for n in NODES}
        self._cut_off = frozenset()

    def __enter__(self):
        with ExitStack() as started:
            started.callback(self.close)
            self._start()
            started.pop_all()
        return self

    def _start(self):
        links = {
            (n, name): self.enter_context(Link(node.addresses[name], partial(self._watch, node)))
            for n, node in self.nodes.items()
            for name in LISTENERS
        }
        self.address = ",".join(links[n, "PLAINTEXT"].address for n in NODES)
        voters = ",".join(f"{n}@{links[n, 'CONTROLLER'].address}" for n in NODES)
        self.callback(self.heal)
        for n, node in self.nodes.items():
            del node.settings["controller.quorum.bootstrap.servers"]
            advertised = ",".join(f"{name}://{links[n, name].address}" for name in LISTENERS)
            node.settings |= {"node.id": n, "controller.quorum.voters": voters}
            node.settings["advertised.listeners"] = advertised
            self.callback(node.launch().kill)
        for node in self.nodes.values():
            node.wait_until_serving(300)

    def _watch(self, node, port):
        """Finding a connection's process is slow, so it is done once in each split."""
        is_caller_in = cache(partial(_connects_from, port))
        return lambda: is_caller_in(pids := self._cut_off) != (node.process.pid in pids)

    def split(self, *pids):
        """Cut these processes off from all others. They still reach each other."""
        self._cut_off = frozenset(pids)

    def heal(self):
        self.split()

    def create_topic(self, name, partitions):
        topic = {"num_partitions": partitions, "replication_factor": len(NODES)}
        with closing(self.nodes[1].admin()) as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name


def _connects_from(port, pids):
    connections = (each for pid in pids for each in psutil.Process(pid).net_connections("tcp"))
    return any(each.laddr.port == port for each in connections)
