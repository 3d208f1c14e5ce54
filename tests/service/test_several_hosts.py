import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.lessons import logs, mail
from tests.support.programs import wait_until
from tests.support.redis import PASSWORD, redis_server
from tests.support.service import address, get, metric

USERS = ("", "alice", "bob")


class Host:
    def __init__(self, folder, url):
        folder.mkdir()
        self.spamd, self.metrics = str(folder / "spamd"), address()
        self.store = open_store(folder)
        self.settings = {"state": folder, "store": url, "model": "none"}
        self.settings |= {"spamd": self.spamd, "metrics": self.metrics}
        self.acknowledged = {}  # the label of each (user, identity)

    def start(self, stack):
        self.daemon = stack.enter_context(daemon(settings=self.settings))

    def score(self, user, raw):
        return clients.probability(clients.spamd(self.spamd, "HEADERS", raw, {"User": user}).body)

    def load(self, first, done):
        """Teach and score without a stop. A lesson whose reply was lost is not counted."""
        for number in count(first):
            if done.wait(0.02):
                return
            user, label = USERS[number % 3], ("ham", "spam")[number % 2]
            headers = {"Message-class": label, "Set": "local", "User": user}
            try:
                assert clients.spamd(self.spamd, "TELL", mail(number), headers).code == 0
                self.acknowledged[user, identity(mail(number))] = label
                self.score(user, mail(-number))
            except OSError:
                pass


def test_three_daemons_agree_after_redis_and_one_of_them_were_killed_under_load(tmp_path):
    with redis_server(tmp_path / "redis") as redis, ExitStack() as stack:
        hosts = [Host(tmp_path / name, redis.url) for name in "abc"]
        for host in hosts:
            host.start(stack)

        def all_learn_more(hosts):
            before = [len(host.acknowledged) for host in hosts]
            for host, had in zip(hosts, before, strict=True):
                wait_until(lambda host=host, had=had: len(host.acknowledged) >= had + 8)

        done = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            loads = [pool.submit(host.load, 10**6 * n, done) for n, host in enumerate(hosts, 1)]
            try:
                all_learn_more(hosts)
                redis.kill()
                all_learn_more(hosts)
                wait_until(lambda: metric(hosts[0].metrics, "lessons_waiting"))
                wait_until(lambda: metric(hosts[0].metrics, "redis_away"))
                assert get(hosts[0].metrics, "/health")[0] == 200
                hosts[2].daemon.kill()  # with lessons that no other host has
                redis.start()  # empty
                all_learn_more(hosts[:2])
                hosts[2].start(stack)
                all_learn_more(hosts)
            finally:
                done.set()
            for load in loads:
                load.result()

        wait_until(lambda: logs(hosts[0].store) == logs(hosts[1].store) == logs(hosts[2].store))
        for host in hosts:
            for (user, known), label in host.acknowledged.items():
                assert hosts[0].store.label_of(user, known) == label

        # Half of each is from a lesson, so that the weights count and not only exact copies.
        probes = [mail(10**6 * n + i, words=20) for n in (1, 2, 3) for i in range(6)]

        def agreed():
            a, b, c = ([h.score(user, raw) for user in USERS for raw in probes] for h in hosts)
            return a == b == c and a

        scores = wait_until(agreed)
        assert min(scores) < 0.4 and max(scores) > 0.6
        assert not any(PASSWORD[:6] in host.daemon.log() for host in hosts)
