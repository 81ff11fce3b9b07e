"""Three Kafka nodes that reach each other only through proxies, so that the network can be cut."""

import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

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
        self._split = None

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
        accepted_at = time.monotonic()

        def wait_if_cut():
            if (split := self._split) and split.has(port, accepted_at) != (
                node.process.pid in split.pids
            ):
                split.is_over.wait()

        return wait_if_cut

    def split(self, *pids):
        """Cut these processes off from all others. They still reach each other."""
        self._split = _Split(pids)

    def heal(self):
        if split := self._split:
            self._split = None
            split.is_over.set()

    def create_topic(self, name, partitions):
        topic = {"num_partitions": partitions, "replication_factor": len(NODES)}
        with closing(self.nodes[1].admin()) as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name


class _Split:
    def __init__(self, pids):
        self.pids, self.is_over = pids, threading.Event()
        self._ports, self._listed_at, self._lock = set(), 0.0, threading.Lock()

    def has(self, port, accepted_at):
        """Whether a connection comes from one of the processes. Listing theirs is slow, so one
        list serves all the connections that are older than it."""
        if self._listed_at <= accepted_at:
            with self._lock:
                if self._listed_at <= accepted_at:
                    time.sleep(0.1)  # More may be about to come.
                    began = time.monotonic()
                    found = (psutil.Process(pid).net_connections("tcp") for pid in self.pids)
                    self._ports = self._ports | {
                        each.laddr.port for each in chain.from_iterable(found)
                    }
                    self._listed_at = began
        return port in self._ports
