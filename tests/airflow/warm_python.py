"""Stands in for Airflow's Python, to spare each task the seconds that importing Airflow takes.

PYTHON warm_python.py --serve SOCKET     imports Airflow, and forks for each request
PYTHON warm_python.py SOCKET FILE ARG... runs FILE there, with this environment, folder and output
"""

import json
import os
import socket
import sys


def serve(address):
    import importlib
    import runpy
    import signal

    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = "sqlite:////dev/null/none"
    for name in os.environ.pop("MODULES").split():
        importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX, backlog=64) as server:
        print("ready", flush=True)
        while True:
            client, _ = server.accept()
            if os.fork():
                client.close()
                continue
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _, files, _, _ = socket.recv_fds(client, 1, 2)
            sys.argv, folder, env = json.loads(client.makefile().readline())
            os.dup2(files[0], 1)
            os.dup2(files[1], 2)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(env)
            code = runpy.run_path(sys.argv[0])["main"]()
            sys.stdout.flush()
            sys.stderr.flush()
            client.sendall(bytes([code]))
            os._exit(0)


def ask(address, *arguments):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)
        socket.send_fds(client, [b"."], [1, 2])
        arguments = [it for it in arguments if it != "--"]
        client.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        return (client.recv(1) or b"\x03")[0]


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if sys.argv[1] == "--serve" else ask(*sys.argv[1:]))
