"""nginx in front of a server, with a folder and a port of its own."""

import os
import shutil
import signal
import socket
import subprocess
import time

_CONFIGURATION = """
daemon off;
{user}
pid nginx.pid;
worker_shutdown_timeout 50ms;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} {tls};
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        location / {{
            proxy_pass {upstream};
            {settings}
        }}
    }}
}}
"""


class Nginx:
    def __init__(self, folder, upstream, authority, settings, tls):
        program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "these tests need nginx"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = port = probe.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        self._log = folder / "error.log"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        user = "user root;" if os.getuid() == 0 else ""  # else its workers could not enter the folder
        text = _CONFIGURATION.format(user=user, port=port, tls="ssl" * tls, upstream=upstream, settings=settings)
        (folder / "nginx.conf").write_text(text)
        self._process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", self._log])

    def __enter__(self):
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return self
            time.sleep(0.005)
        raise AssertionError(self._log.read_text())

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def reload(self):
        self._process.send_signal(signal.SIGHUP)
