"""Local servers and environments for the tests and the fault injection script."""

import http.client
import logging
import site
import socket
import subprocess
import threading
import venv
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
from helpers import run_process


def create_worker_environment(directory):
    """Create an environment with this one's libraries but not recblend. Return its Python."""
    venv.create(directory, symlinks=True)
    packages = next(directory.glob("lib/*/site-packages"))
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    run_process(directory / "bin" / "python", "-I", "-c", "import recblend", code=1)
    return directory / "bin" / "python"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def start_process(*arguments, **options):
    """Start a process, and kill it and its descendants on exit."""
    server = psutil.Popen(
        list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield server
    finally:
        kill_process_tree(server)


def kill_process_tree(parent):
    """SIGKILL `parent` and its descendants."""
    with suppress(psutil.NoSuchProcess):
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    parent.wait()


@contextmanager
def start_s3_server():
    """Start an S3 server with the empty bucket `recs`. Yield a client and the AWS variables."""
    import boto3
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").disabled = True
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    environment = {name.upper(): value for name, value in keys.items()} | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        client.create_bucket(Bucket="recs")
        yield client, environment
    finally:
        server.stop()
        s3_backends.reset()  # moto keeps its buckets in the process, across servers


class FaultProxy(ThreadingHTTPServer):
    """A loopback proxy for the S3 server at `endpoint`, which answers some requests with errors."""

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.upstream = endpoint.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.set_fault()

    def set_fault(self, should_fail=lambda index, request: False, status=403):
        """Fail each request for which `should_fail(index, "METHOD path")` is true, from index 0."""
        self._should_fail, self.status, self.request_count = should_fail, status, 0
        self.has_written = False

    def count_request(self, request):
        """Returns whether this request must fail."""
        with self._lock:
            index, self.request_count = self.request_count, self.request_count + 1
        if self._should_fail(index, request):
            return True
        self.has_written |= not request.startswith(("GET", "HEAD"))
        return False

    def handle_error(self, request, client_address):
        """Clients reset idle connections."""


class _ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward_request(self):
        body = self.read_body()
        if self.server.count_request(f"{self.command} {self.path}"):
            status = self.server.status
            code = "AccessDenied" if status == 403 else "SlowDown"
            content = f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode()
            headers = {"Content-Length": len(content)}
        else:
            status, headers, content = self.request_upstream(body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def request_upstream(self, body):
        hop_by_hop = ("connection", "expect", "transfer-encoding")
        with closing(http.client.HTTPConnection(self.server.upstream)) as connection:
            headers = {k: v for k, v in self.headers.items() if k.lower() not in hop_by_hop}
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            content = response.read()
        headers = {k.title(): v for k, v in response.getheaders() if k.lower() not in hop_by_hop}
        return response.status, {"Content-Length": len(content)} | headers, content

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request

    def log_message(self, *arguments):
        pass


@contextmanager
def start_fault_proxy(environment):
    """Start a `FaultProxy` for `start_s3_server`. Yield it and the AWS variables that use it."""
    with FaultProxy(environment["AWS_ENDPOINT_URL"]) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            endpoints = dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), proxy.url)
            yield proxy, environment | endpoints
        finally:
            proxy.shutdown()


def get_s3a_settings(environment):
    """Return Spark's settings for the S3 server of `environment`."""
    settings = {
        "endpoint": environment["AWS_ENDPOINT_URL"],
        "endpoint.region": environment["AWS_REGION"],
        "path.style.access": "true",
        "access.key": "dummy",
        "secret.key": "dummy",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}
