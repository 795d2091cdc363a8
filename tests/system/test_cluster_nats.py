"""A node's connection to NATS: its loss and return, its addresses, and the question whether the servers sync."""

import itertools
import re
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest

import znear
from cluster_support import await_ready, needs_nats, refusal_at_start, running_cluster, running_nats
from conftest import ROOT, http_port_in, wait_for
from local_cluster import NATS_SERVER, Program, free_ports, nats_can_sync
from nats_support import Gate, SyncReports, greet, report
from test_cluster_care import call, make_certificate

pytestmark = needs_nats

NAMES = (f"n{number}" for number in itertools.count())
WEB = "--http", "127.0.0.1:0"


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats"), 1) as running:
        yield running


@pytest.fixture
def lone(nats, tmp_path):
    """One shard, as yet without nodes."""
    with running_cluster(tmp_path, nats, 1, next(NAMES)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"), "good", "DNS:localhost,IP:127.0.0.1")


def tls_block(certificate, more=""):
    return f'tls {{cert_file: "{certificate}", key_file: "{certificate.with_suffix(".key")}"\n{more}\n}}'


def probe(node, path):
    return call(http_port_in(node.messages()), "GET", path)


def reconfigure(server, old, new):
    path, reloads = server.folder / "nats.conf", server.messages().count("Reloaded server")
    path.write_text(path.read_text().replace(old, new))
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: server.messages().count("Reloaded server") > reloads)


def returns_of(node):
    return node.messages().count("connected to NATS again")


class Traffic:
    """Uses every subscription of both nodes: their logs, their calls in both directions, and a watch's links."""

    def __init__(self, cluster, stack):
        self.nodes, self.ids = cluster.wait_until_ready().nodes, itertools.count()
        self.indexes = [stack.enter_context(znear.connect(node.address)).index("a") for node in self.nodes]
        self.indexes[0].create(1)
        self.watch = stack.enter_context(self.indexes[0].watch(point=[0], within=1))
        self.written, self.seen = set(), set()
        self.check()

    def check(self):
        await_ready(*self.nodes)
        for index in self.indexes:
            wait_for(lambda: self._reaches_both_shards(index))
            ids = list(itertools.islice(self.ids, 16))
            assert index.put(ids, [[0]] * len(ids)).applied == len(ids)
            self.written |= set(ids)
        assert [index.count() for index in self.indexes] == [len(self.written)] * 2
        while self.seen != self.written:
            event = self.watch.next(30)
            assert event is not None
            self.seen |= {event.id} - {None}

    @staticmethod
    def _reaches_both_shards(index):
        try:
            return index.info()
        except znear.Unavailable:
            return None


# ---- Reconnecting ----


def test_nodes_outlast_a_wrong_password_and_a_full_server(tmp_path):
    (tmp_path / "login").write_text("node:first\n")
    settings = "max_connections: 100\nauthorization {users: [{user: node, password: first}]}"
    with running_nats(tmp_path, 1, settings) as nats, running_cluster(tmp_path, nats, 2) as pair, ExitStack() as stack:
        server = nats.servers[0]
        nodes = [pair.add(shard, *WEB, "--cluster-credentials", tmp_path / "login") for shard in range(2)]
        traffic = Traffic(pair, stack)

        reconfigure(server, "password: first", "password: second")
        for node in nodes:
            wait_for(lambda: probe(node, "/healthz")[0] == 503 and probe(node, "/readyz")[0] == 503)
            assert "uthorization" in probe(node, "/healthz")[1] and "uthorization" in probe(node, "/readyz")[1]
            assert len(re.findall("cannot connect to NATS.*uthorization", node.messages())) == 1
        (tmp_path / "login").write_text("node:second\n")
        traffic.check()

        reconfigure(server, "max_connections: 100", "max_connections: 1")
        wait_for(lambda: any("maximum connections" in node.messages() for node in nodes))
        reconfigure(server, "max_connections: 1", "max_connections: 100")
        wait_for(lambda: sum(map(returns_of, nodes)) >= 3)
        traffic.check()
        assert [probe(node, path) for node in nodes for path in ("/healthz", "/readyz")] == [(200, "ok\n")] * 4


def refuse_with(words):
    def refuse(line):
        greet(line)
        line.recv(4096)
        line.sendall(b"-ERR '%s'\r\n" % words)

    return refuse


def stall_in_tls(line):
    greet(line, tls_required=True)


def stay_silent(line):
    pass


STALLS = [stall_in_tls, greet, stay_silent]


def test_nodes_outlast_whatever_a_server_says_or_leaves_unsaid(nats, tmp_path):
    faults = [(b"-ERR 'Never Heard Of'\r\n", None), (b"no such verb\r\n", None)]
    faults += [(b"", refuse_with(words)) for words in (b"Authorization Violation", b"User Authentication Expired")]
    faults += [(b"", stall) for stall in (stall_in_tls, greet)]
    with running_cluster(tmp_path, nats, 2, next(NAMES)) as pair, Gate(nats.servers[0].port) as gate:
        node = pair.add(0, through=[gate.port])
        pair.add(1)
        with ExitStack() as stack:
            traffic = Traffic(pair, stack)
            for last_words, stand_in in faults:
                returns, gate.stand_in, gate.turned_away = returns_of(node), stand_in, 0
                gate.hang_up(last_words)
                wait_for(lambda: not stand_in or gate.turned_away >= 2)
                gate.stand_in = None
                wait_for(lambda: returns_of(node) > returns)
                traffic.check()
        assert "did not finish the handshake" in node.messages() and "Expired" in node.messages()


def test_a_stalled_handshake_does_not_keep_a_node_from_stopping(nats, lone):
    with ExitStack() as stack:
        gates = [stack.enter_context(Gate(nats.servers[0].port)) for _ in STALLS]
        running = [lone.add(0, *WEB, through=[gate.port]) for gate in gates]
        lone.wait_until_ready()
        for gate, stall in zip(gates, STALLS):
            gate.stand_in = stall
            gate.hang_up()
        closed = [stack.enter_context(Gate(0, stall)) for stall in STALLS]
        starting = [lone.add(0, through=[gate.port]) for gate in closed]
        wait_for(lambda: all(gate.turned_away for gate in gates + closed))
        assert all(probe(node, "/healthz") == (200, "ok\n") for node in running)
        for node in running + starting:
            node.process.terminate()
        assert [node.process.wait(20) for node in running + starting] == [0] * 3 + [1] * 3


@pytest.mark.skipif(not nats_can_sync(), reason="a node does not keep asking this nats-server")
def test_a_stalled_handshake_cuts_no_other_connection_to_that_server(nats, lone):
    nats.servers[0].wait_until_ready()
    with Gate(nats.servers[0].port) as gate:
        (node := lone.add(0, through=[gate.port])).wait_until_ready()
        wait_for(lambda: len(gate.lines) >= 3)  # The log's, and two that ask whether it syncs: once, and from then on.
        gate.stand_in = stall_in_tls
        gate.hang_up(first=1)
        wait_for(lambda: gate.turned_away >= 3)
        assert "lost the connection" not in node.messages()


def test_a_node_starts_though_some_of_its_servers_stall(nats, lone):
    with Gate(0, stall_in_tls) as stalled:
        for _ in range(3):  # Each begins with a server drawn at random.
            lone.add(0, through=[stalled.port, nats.servers[0].port])
        lone.wait_until_ready()


def test_a_node_that_is_refused_for_good_says_why_and_exits(nats, lone):
    nats.servers[0].wait_until_ready()
    with Gate(nats.servers[0].port) as gate:
        node = lone.add(0, "--cluster-timeout", 3, through=[gate.port])
        node.wait_until_ready()
        gate.stand_in = refuse_with(b"Authorization Violation")
        gate.hang_up()
        assert node.process.wait(60) == 1
    assert re.search("NATS has refused this node for .*Authorization Violation", node.messages().splitlines()[-1])


# ---- Addresses ----


def test_tls_addresses_turn_tls_on(nats, lone, certificate, tmp_path, monkeypatch):
    with running_nats(tmp_path, 1, tls_block(certificate)) as secure, running_cluster(tmp_path, secure, 1) as cluster:
        place = f"localhost:{secure.servers[0].port}"
        cluster.add(0, "--cluster", f"tls://{place}", "--cluster-ca", certificate).wait_until_ready()
        assert "SSL" in refusal_at_start(cluster.add(0, "--cluster", f"tls://{place}"))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))  # OpenSSL takes this for the system's certificates.
        for scheme in "tls", "nats":
            cluster.add(0, "--cluster", f"{scheme}://{place}").wait_until_ready()
    assert "ecure" in refusal_at_start(lone.add(0, "--cluster", f"tls://127.0.0.1:{nats.servers[0].port}"))
    for wrong in "ws://localhost", "tls://", "tls://localhost/path", "localhost,":
        assert "tls://HOST:PORT" in refusal_at_start(lone.add(0, "--cluster", wrong))


def test_a_server_that_wants_tls_first_is_named_as_such(lone, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with Gate(
        0, lambda line: context.wrap_socket(socket.socket(fileno=socket.dup(line.fileno())), True).close()
    ) as gate:
        assert "handshake_first: auto" in refusal_at_start(
            lone.add(0, "--cluster-ca", certificate, through=[gate.port])
        )


@pytest.mark.skipif(not nats_can_sync(), reason="this nats-server has no handshake_first")
@pytest.mark.parametrize("setting", ["true", "auto"])
def test_real_servers_with_handshake_first(tmp_path, certificate, setting):
    with running_nats(tmp_path, 1, tls_block(certificate, f"handshake_first: {setting}")) as nats:
        with running_cluster(tmp_path, nats, 1) as cluster:
            node = cluster.add(0, "--cluster-ca", certificate)
            if setting == "auto":
                node.wait_until_ready()
            else:
                assert "handshake_first: auto" in refusal_at_start(node)


# ---- Whether the servers sync ----


def add_strict(cluster, *options):
    """A node that asks in its own account, and has no --allow-unsynced-log."""
    port = free_ports(1)[0]
    command = [cluster.zneard, "--listen", f"127.0.0.1:{port}", "--memory-only", "--cluster-name", cluster.name]
    command += [*cluster.nats.options()[:4], *options]
    cluster.nodes.append(Program(cluster.folder / f"strict-{port}", command, port, "is listening on"))
    return cluster.nodes[-1]


def test_a_node_starts_only_if_the_servers_say_that_they_sync(nats, lone):
    nats.servers[0].wait_until_ready()
    assert "will not tell" in refusal_at_start(add_strict(lone))
    allowed = add_strict(lone, "--allow-unsynced-log")
    allowed.wait_until_ready()
    assert re.search("warning.*--allow-unsynced-log.*power cut", allowed.messages(), re.IGNORECASE)

    two = [report("n0", of=3), report("n1", "2.11.0-RC.1", of=3)]
    without_jetstream = {"server": {"name": "edge", "ver": "2.9.0"}, "data": {"disabled": True}}
    with SyncReports(nats.servers[0].port, []) as servers:
        for servers.reports, words in [
            ([report(syncs=False)], "n0 does not sync"),
            ([*two, report("n2", syncs=False, of=3)], "n2 does not sync"),
            ([*two, report("n2", "2.10.22", of=3)], "n2 is release 2.10.22"),
            (two[:1], "only 1 of 3"),
            ([b"{", b"[]", {"server": {"name": "n0", "ver": "2.12.0"}, "error": {"code": 500}}], "only 0 of 1"),
        ]:
            refusal = refusal_at_start(add_strict(lone, "--cluster-timeout", 1))
            assert words in refusal and "--allow-unsynced-log" in refusal
        for servers.reports, warns in ([without_jetstream, *two, report("n2", of=3)], False), (two, True):
            (node := add_strict(lone)).wait_until_ready()
            assert ("only 2 of 3" in node.messages()) == warns


def test_a_server_that_comes_back_unsynced_is_reported(nats, lone):
    nats.servers[0].wait_until_ready()
    with SyncReports(nats.servers[0].port, [report()]) as servers, Gate(nats.servers[0].port) as gate:
        (node := add_strict(lone, "--cluster", f"127.0.0.1:{gate.port}")).wait_until_ready()
        servers.reports = [report(syncs=False)]
        gate.hang_up()
        wait_for(lambda: "n0 does not sync" in node.messages())
        await_ready(node)


def test_the_shipped_files_let_a_node_ask(lone, tmp_path):
    """A server that is too old to sync lacks that one line, and must be refused for its own answer."""
    shipped, port = ROOT / "deploy" / "cluster", free_ports(1)[0]
    subprocess.run([shipped / "make-secrets", tmp_path / "secrets"], check=True, capture_output=True)
    settings = (shipped / "nats.conf").read_text().split("# The servers know each other")[0]
    for old, new in ("/etc/nats", tmp_path), ("0.0.0.0:4222", f"127.0.0.1:{port}"), ("/data", "store"):
        settings = settings.replace(old, str(new))
    settings = settings.replace("$SERVER_NAME", "shipped")
    assert "sync_interval: always" in settings
    (tmp_path / "node.conf").write_text((shipped / "node.conf").read_text().replace("/etc/znear", str(tmp_path)))
    options = "--config", tmp_path / "node.conf", "--cluster", f"127.0.0.1:{port}"
    for syncs in [False, True] if nats_can_sync() else [False]:
        (tmp_path / "nats.conf").write_text(settings if syncs else settings.replace("sync_interval: always", ""))
        server = Program(tmp_path, [NATS_SERVER, "-c", "nats.conf"], port, "Server is ready")
        try:
            server.wait_until_ready()
            node = add_strict(lone, *options)
            if syncs:
                node.wait_until_ready()
                assert node.stop() == 0
            else:
                assert re.search("server shipped (does not sync|is release)", refusal_at_start(node))
        finally:
            server.kill()
