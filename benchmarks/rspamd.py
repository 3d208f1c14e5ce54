"""rspamd as a peer: its Bayes classifier on Redis, with no rules and one scanner.

The scanner's own port is the peer of every door. rspamd has no SMTP door, and the milter of
rspamd 3.4 gave much multipart mail no Bayes score, so it does not do the same work.

It refuses to run outside a loopback-only namespace (`harness.isolated`), which is also why its
ports can be fixed.
"""

import http.client
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks import harness

SCANNER, CONTROLLER, REDIS = (("127.0.0.1", port) for port in (11333, 11334, 6379))

# The classifier is set as in the packaged statistic.conf. Like hamwise, it logs each message.
_CONFIG = """
options {
    filters = ""; tempdir = "$DBDIR"; pidfile = "$DBDIR/pid"; stats_file = "$DBDIR/stats";
    hs_cache_dir = "$DBDIR"; cache_file = "$DBDIR/symbols"; max_message = 64M;
    url_tld = "$SHAREDIR/effective_tld_names.dat"; words_decay = 600;
    classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
    dns { nameserver = ["127.0.0.1"]; }
}
logging {
    type = "console"; level = "notice";
    log_format = "id: <$mid>, $is_spam ($action): [$scores], len: $len, time: $time_real";
}
actions { add_header = 4; reject = 1000; }
group "statistics" { symbols { BAYES_SPAM { weight = 5.1; } BAYES_HAM { weight = -3; } } }
redis { servers = "127.0.0.1:6379"; timeout = 30s; }
classifier "bayes" {
    tokenizer { name = "osb"; }
    cache {}
    backend = "redis"; new_schema = true; min_tokens = 11; min_learns = 200;
    statfile { symbol = "BAYES_HAM"; spam = false; }
    statfile { symbol = "BAYES_SPAM"; spam = true; }
}
worker "normal" { bind_socket = "127.0.0.1:11333"; count = 1; task_timeout = 60s; }
worker "controller" { bind_socket = "127.0.0.1:11334"; secure_ip = "127.0.0.1"; }
"""


@contextmanager
def trained(folder: Path, lessons: Iterable[harness.Mail]) -> Iterator[tuple[int, int]]:
    """Gives the process ids of rspamd and Redis."""
    if not harness.is_isolated():
        sys.exit("rspamd runs only in a loopback-only namespace")
    folder.mkdir()
    (folder / "rspamd.conf").write_text(_CONFIG)
    redis = ["redis-server", "--bind", REDIS[0], "--save", "", "--dir", folder]
    rspamd = ["rspamd", "--no-fork", "--insecure", "-c", folder / "rspamd.conf"]
    rspamd += [f"--var={name}DIR={folder}" for name in ("DB", "RUN", "LOG", "CONF", "LOCAL_CONF")]
    with ExitStack() as stack:
        redis_pid = stack.enter_context(harness.background(redis, REDIS, folder / "log"))
        rspamd_pid = stack.enter_context(harness.background(rspamd, CONTROLLER, folder / "log"))
        for label, path in lessons:
            _post(CONTROLLER, f"/learn{label}", path.read_bytes())
        if b"BAYES_" not in _post(SCANNER, "/checkv2", path.read_bytes()):
            sys.exit(f"rspamd's classifier is not in use: {(folder / 'log').read_text()[-2000:]}")
        yield rspamd_pid, redis_pid


def _post(address: tuple[str, int], path: str, raw: bytes) -> bytes:
    with closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
        connection.request("POST", path, raw, {"Learn-Type": "bulk"})
        return connection.getresponse().read()
