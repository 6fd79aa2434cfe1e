"""A package index on loopback that serves the folder `wheels`, behind each kind of door, and two proxies.

It writes the port of each door to `ports.json`, and its certificates beside that. Either proxy leads to the open door,
whatever address it is asked for.
"""

import datetime
import hashlib
import http.server
import ipaddress
import json
import socket
import socketserver
import ssl
import threading
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOGIN = "Basic " + b64encode(b"ann:p@ss%20canary").decode()
PEM = serialization.Encoding.PEM


def certify(name, issuer=None):
    """Writes NAME.pem, with the key too unless it is the authority's. Gives the name and the key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer_name, issuer_key = issuer or (subject, key)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1 + len(name), now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = builder.add_extension(x509.SubjectAlternativeName([address]), critical=False)
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificate = builder.sign(issuer_key, hashes.SHA256()).public_bytes(PEM)
    Path(f"{name}.pem").write_bytes(certificate + (secret if issuer else b""))
    return subject, key


class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.needs_login and self.headers["Authorization"] != LOGIN:
            return self.answer(401, b"")
        *_, folder, name = urlsplit(self.path).path.rstrip("/").split("/")
        if folder == "files":
            return self.answer(200, Path("wheels", name).read_bytes())
        links = [
            f'<a href="/files/{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">{path.name}</a>'
            for path in Path("wheels").glob(name.replace("-", "_") + "-*")
        ]
        return self.answer(200 if links else 404, "".join(links).encode())

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Socks(Index):
    """Agrees to any SOCKS 5 request for an IPv4 address, and then answers as the index itself."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.rfile.read(10)
        self.wfile.write(b"\x05\x00\x00\x01" + socket.inet_aton("127.0.0.1") + b"\x00\x00")
        super().handle()


class Server(socketserver.ThreadingTCPServer):
    def handle_error(self, *_):
        pass


def serve(handler=Index, needs_login=False, clients=None):
    server = Server(("127.0.0.1", 0), handler)
    server.needs_login = needs_login
    if clients is not None:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="authority.pem")
        context.load_cert_chain("server.pem")
        context.verify_mode = clients
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever).start()
    return server.server_address[1]


authority = certify("authority")
certify("server", authority)
certify("own", authority)
ports = {
    "OPEN": serve(),
    "LOGIN": serve(needs_login=True),
    "TLS": serve(clients=ssl.CERT_NONE),
    "MUTUAL": serve(clients=ssl.CERT_REQUIRED),
    "SOCKS": serve(Socks),
}
Path("ports.json").write_text(json.dumps(ports))
