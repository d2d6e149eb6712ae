"""Debian's nginx in front of masters, set up as docs/reference/proxy.md says."""

import re
import signal
import socket
from urllib.parse import urlsplit

from browser import provided
from support import REPOSITORY, free_port, wait_for

GUIDE = REPOSITORY / "docs/reference/proxy.md"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def public_url():
    return f"http://127.0.0.1:{free_port()}/remora"


def start_nginx(cluster, url, takes_path_off=False, more=""):
    """Serves `url` from the cluster's masters in turn, and 404 for anything else on that host."""
    port = urlsplit(url).port
    folder = cluster.folder / f"nginx-{port}"
    folder.mkdir()
    (location,) = re.findall(r"```nginx\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    upstream = "http://masters/;" if takes_path_off else "http://masters;"
    location = location.replace("http://127.0.0.1:7700;", upstream + more)
    masters = "".join(f"server {urlsplit(it).netloc};" for it in cluster.urls)
    folders = "".join(f"{name}_temp_path {folder}/{name};" for name in TEMPORARY)
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; {folders}
            upstream masters {{ {masters} }}
            server {{ listen 127.0.0.1:{port}; location / {{ return 404; }} {location} }}
        }}""")
    command = [provided("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    server = cluster.start(folder.name, *command, stop=signal.SIGTERM)

    def is_listening():
        assert server.process.poll() is None, server.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for("nginx", is_listening)
