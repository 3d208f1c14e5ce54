"""Stands in for systemctl where there is no systemd: it starts the service that the units describe.

It reads the units that were installed under $ROOT or $HOME, and knows no sandbox and no User=.
"""

import os
import re
import shlex
import socket
import sys
from pathlib import Path


def values(paths, key):
    return [value for path in paths for value in re.findall(rf"(?m)^{key}=(.*)", path.read_text())]


def start(units, names):
    files = [units / "hamwise.service", *sorted(units.glob("hamwise.service.d/*.conf"))]
    line = values(files, "ExecStart")[-1].replace("%h", os.environ["HOME"])
    sockets = [units / name for name in names if name.endswith(".socket")]
    places = (place.split(":") for place in values(sockets, "ListenStream"))
    listeners = [socket.create_server((host, int(port))) for host, port in places]
    assert [one.fileno() for one in listeners] == list(range(3, 3 + len(listeners)))
    notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notices.bind(f"{os.environ['ROOT']}/notify")
    if pid := os.fork():
        Path(os.environ["ROOT"], "pid").write_text(str(pid))
        notices.settimeout(60)
        while b"READY=1" not in notices.recv(4096):
            pass
        return
    log = os.open(f"{os.environ['ROOT']}/log", os.O_WRONLY | os.O_CREAT)
    for stream in 1, 2:
        os.dup2(log, stream)
    for listener in listeners:
        listener.set_inheritable(True)
    os.setsid()
    os.environ.update(
        NOTIFY_SOCKET=notices.getsockname(),
        LISTEN_PID=str(os.getpid()),
        LISTEN_FDS=str(len(listeners)),
        LISTEN_FDNAMES=":".join(values(sockets, "FileDescriptorName")),
    )
    os.execv((command := shlex.split(line))[0], command)


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    if words[0] == "enable":
        own = "--user" in sys.argv
        root = (
            Path.home() / ".config/systemd/user"
            if own
            else os.environ["ROOT"] + "/etc/systemd/system"
        )
        start(Path(root), words[1:])
