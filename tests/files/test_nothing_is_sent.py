"""Once a run has made-up data, it talks only to itself and to those who call it."""

import functools
import shlex
import socket
import ssl
import subprocess

import pytest
from layered import add, command, simulate
from local_hub import serving

pytestmark = pytest.mark.simulated_only

REFUSED = """
def refused(call, *arguments):
    try:
        call(*arguments)
    except ConnectionError:
        return True
"""


def received(server):
    """What each of its callers has sent."""
    server.settimeout(0.2)
    sent = []
    try:
        while True:
            with server.accept()[0] as caller, caller.makefile("rb") as stream:
                sent.append(stream.read())
    except TimeoutError:
        return sent


def test_connections_are_refused_by_name(machine, work, launcher):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        code = f"""
address = ("localhost", {port})
early = socket.create_connection(address)
early.sendall(b"real")
shell = ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/{port}; echo; read; echo 0 >&3"]
shell = subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
shell.stdout.readline()
result = made_up()
assert refused(early.sendall, result) and refused(os.write, early.fileno(), result)
assert refused(socket.create_connection, address)
shell.communicate()
helper = f"import socket; socket.create_connection({{address}}).send(b'0')"
assert subprocess.run([sys.executable, "-c", helper], env={{}}, capture_output=True).returncode
"""
        done = simulate(machine, work, REFUSED + code, launcher)
        assert received(server) == [b"real", b""]
    assert f"refused to connect to localhost:{port}" in done.stdout + done.stderr


def test_datagrams_and_a_helper_that_the_run_did_not_start(machine, work):
    name = f"\0gpuwatch-test-{hash(work)}"
    with socket.socket(socket.AF_UNIX) as helper, socket.socket(type=socket.SOCK_DGRAM) as udp:
        helper.bind(name), helper.listen(), udp.bind(("127.0.0.1", 0))
        code = f"""
helper = socket.socket(socket.AF_UNIX)
helper.connect({name!r})
assert refused(helper.send, made_up())
assert refused(socket.socket(type=socket.SOCK_DGRAM).sendto, b"0", {udp.getsockname()})
"""
        simulate(machine, work, REFUSED + code)
        assert received(helper) == [b""]
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


def test_its_own_processes_talk_and_its_server_answers(machine, work):
    code = """
        import multiprocessing, multiprocessing.connection as connection
        result = made_up()
        for address in [("127.0.0.1", 0), "a" * 40]:
            with connection.Listener(address) as listener:
                if os.fork() == 0:
                    os._exit(connection.Client(listener.address).send(result) or 0)
                assert listener.accept().recv() == result
        server = socket.create_server(("127.0.0.1", 0))
        print(server.getsockname()[1], flush=True)
        server.accept()[0].sendall(result)
    """
    options = machine.options({}) | {"cwd": work, "stdout": subprocess.PIPE}
    with subprocess.Popen(command(machine, code), **options) as process:
        with socket.create_connection(("127.0.0.1", int(process.stdout.readline()))) as caller:
            assert caller.recv(64) == bytes(64)
        assert process.wait() == 0


@pytest.mark.parametrize("filter_", ["tee log", "sed -u s/0/1/", "awk 1"])
def test_a_stream_on_a_connection_that_was_opened_before(machine, work, filter_):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = shlex.join(map(str, command(machine, "time.sleep(0.3); print(made_up())")[3:]))
        line = f"{program} | {filter_} > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        done = machine.gpuwatch("simulate", "t4", "bash", "-c", line, cwd=work)
        assert received(server) == [b""] and "refused to connect to 127.0.0.1" in done.stderr


def test_a_socket_on_a_fixed_port_only_answers(machine, work):
    code = """
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", int(input())))
port = own.getsockname()[1]
own.sendto(b"hello", tracker := ("127.0.0.2", port))
assert own.recvfrom(9)[0] == b"welcome"
caller = own.recvfrom(9)[1]
result = made_up()
assert refused(own.sendto, result, tracker)
own.sendto(result, caller)
"""
    udp = functools.partial(socket.socket, type=socket.SOCK_DGRAM)
    options = machine.options({}) | {"cwd": work, "stdin": subprocess.PIPE}
    with udp() as tracker, udp() as caller:
        tracker.bind(("127.0.0.2", 0)), tracker.settimeout(60), caller.settimeout(60)
        with subprocess.Popen(command(machine, REFUSED + code), **options) as process:
            print(tracker.getsockname()[1], file=process.stdin, flush=True)
            _, address = tracker.recvfrom(9)
            tracker.sendto(b"welcome", address), caller.sendto(b"question", address)
            assert caller.recv(64) == bytes(64) and process.wait() == 0
        tracker.setblocking(False)
        with pytest.raises(BlockingIOError):
            tracker.recv(1)


CLIENTS = """
import aiohttp, asyncio, httpx, requests, ssl
from urllib.request import Request, urlopen
trust = ssl.create_default_context(cafile=certificate)

async def by_aiohttp(method):
    async with aiohttp.request(method, url, connector=aiohttp.TCPConnector(ssl=trust)): pass
async def by_httpx(method):
    await httpx.AsyncClient(verify=trust).request(method, url)

def fails(send, method):
    try:
        send(method)
    except (OSError, httpx.TransportError, aiohttp.ClientError):
        return True

for send in [
    lambda method: urlopen(Request(url, method=method), context=trust),
    lambda method: requests.request(method, url, verify=certificate),
    lambda method: httpx.request(method, url, verify=trust),
    lambda method: asyncio.run(by_aiohttp(method)),
    lambda method: asyncio.run(by_httpx(method)),
]:
    assert [method for method in ["GET", "HEAD"] if fails(send, method)] == []
    assert all(fails(send, method) for method in ["POST", "PUT", "DELETE", "PATCH"])
made_up()
"""


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_only_reads_reach_a_server_even_before_anything_is_made_up(machine, work, scheme):
    add(machine.folder / "hub/small", "file")
    certificate = work / "certificate.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    machine.execute(*make.split(), "-keyout", work / "key", "-out", certificate, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, work / "key")
    with serving(machine.folder / "hub", tls if scheme == "https" else None) as hub:
        url = f"{hub.url}/tests/small/resolve/main/file"
        code = f"url, certificate = {url!r}, {str(certificate)!r}" + CLIENTS
        done = simulate(machine, work, code, "fit")
        assert (hub.writes, hub.sent) == ([], {"file": 5 * len("real file")})
    assert "must not change a server" in done.stderr


def test_the_run_s_own_server_takes_any_request(machine, work):
    code = """
        import http.server, threading, urllib.request
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.send_response(204), self.end_headers()
        server = http.server.HTTPServer(("", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for _ in range(2):
            urllib.request.urlopen(f"http://localhost:{server.server_port}", b"")
            made_up()
    """
    simulate(machine, work, code)
