"""The viewer through OpenSSH's tunnel, and Ray's page behind nginx. Both servers are real."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from recorder import wait_until
from reference import FIXTURES, PROGRAMS, ROOT
from web import fetch

SYSTEM = "/usr/sbin:/usr/bin"
SPEEDSCOPE = ROOT / "viewer/node_modules/speedscope/dist/release"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_the_printed_tunnel_works_from_another_local_port(recorder, tracewell):
    directory, port, local = recorder.directory, free_port(), free_port()
    for key in "host", "user":
        subprocess.run(
            ["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", directory / key], check=True
        )
    (directory / "known").write_text(f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}")
    (directory / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {directory}/user.pub\nAuthenticationMethods publickey\n"
    )
    if os.geteuid() == 0:
        # Debian's server needs this of root, and only its service makes it.
        Path("/run/sshd").mkdir(exist_ok=True)
    recorder.spawn(shutil.which("sshd", path=SYSTEM), "-D", "-e", "-f", directory / "sshd")
    wait_until(lambda: listens(port))
    ssh = ["ssh", "-F", "none", "-i", directory / "user", f"-oUserKnownHostsFile={directory}/known"]

    trace = FIXTURES / "jax/profile"
    # With a terminal, the viewer ends as the connection does.
    command = shlex.join(map(str, [recorder.binary, trace]))
    remote = recorder.spawn(*ssh, "-tt", "-p", port, "127.0.0.1", command)
    said = ""
    while "Serving" not in said:
        line = remote.process.stdout.readline().decode()
        assert line, said
        said += line
    tunnel, link = re.search(r"run\s+ssh (.+?)\s+and open\s+(\S+)", said).groups()
    recorder.spawn(*ssh, *shlex.split(re.sub(r"-L \d+", f"-L {local}", tunnel)))
    wait_until(lambda: listens(local))
    answer = json.loads(fetch(re.sub(r":\d+/", f":{local}/", link) + "api/trace"))
    assert answer["slices"] == tracewell(trace).info()["slices"]


def test_a_slow_actor_is_recorded_from_behind_nginx(cluster):
    directory = cluster.recorder.directory
    # The cluster's network is its own, so these ports are free.
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in temporary)}
            types {{ text/html html; text/css css; text/javascript js; }}
            server {{
                listen 127.0.0.1:8080;
                location /ray/ {{ proxy_pass http://127.0.0.1:7357/; }}
            }}
            server {{ listen 127.0.0.1:8081; root {SPEEDSCOPE}; }}
        }}
    """)
    nginx = shutil.which("nginx", path=SYSTEM)
    cluster.inside(nginx, "-p", directory, "-e", "stderr", "-c", directory / "nginx.conf")
    actor = cluster.inside(sys.executable, ROOT / "examples/slow_actor.py")
    assert b"ms a call" in actor.process.stdout.readline()

    flags = ["--port=7357", "--speedscope-url=http://127.0.0.1:8081/"]
    link = cluster.tracewell("ray", "view", *flags).process.stdout.readline().decode().strip()
    script = PROGRAMS / "long/actor.mjs"
    done = cluster.inside("node", script, link.replace(":7357/", ":8080/ray/")).succeed(timeout=300)
    actor.close()
    assert {"Ray tasks", "MainThread", "checkpoint"} <= set(json.loads(done.stdout))

    [path] = (directory / "tracewell-ray").iterdir()
    explanation = cluster.trace(path).explain()
    assert any("`checkpoint` has" in note for note in explanation["notes"])
