"""Checks of how Postfix is wired to hamwise, from what postconf prints."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress

from classifier.errors import UnavailableError
from milter.doctor.findings import Finding, Site, fail, is_loopback, ok, reaches, warn
from milter.settings.addresses import Address, Hop, parse_address, parse_relay
from milter.teaching.teacher import store_for

_FILTERS = ("content_filter", "smtpd_proxy_filter")
_TRANSPORTS = ("virtual_transport", "mailbox_transport", "local_transport")
# The parameters that can lead to each door, and the page that shows how.
_WAYS = {
    "milter": (("smtpd_milters",), "milter.main.cf"),
    "smtp": (_FILTERS, "after-queue.master.cf"),
    "lmtp": (_TRANSPORTS, "lmtp.main.cf"),
}
_ENDPOINT = re.compile(r"(?:\w[\w-]*:)*?(/?[\w.-]*/[^\s,{}]+|(?:\[[^\]]+\]|[\w.-]+):\d+)")


class Postfix:
    """Its configuration: main.cf, and each service of master.cf with its own `-o` values."""

    def __init__(self, postconf: list[str]) -> None:
        self._postconf = postconf
        self.main = dict(self._pairs("-x"))
        self.services: dict[str, dict[str, str]] = defaultdict(dict)
        for key, value in (*self._pairs("-Fx"), *self._pairs("-Px")):
            service, _, name = key.rpartition("/")
            self.services[service][name] = value

    def value(self, service: str, name: str) -> str:
        return self.services[service].get(name, self.main.get(name, ""))

    def servers(self) -> list[str]:
        return [s for s, own in self.services.items() if own["command"].split()[0] == "smtpd"]

    def leads_to(self, service: str, name: str, listeners: list[Address]) -> bool:
        """Whether the parameter names one of these addresses."""
        for word in re.split(r"[\s,{}]+", self.value(service, name)):
            if found := _ENDPOINT.fullmatch(word):
                with suppress(ValueError):
                    target = parse_address(found[1])
                    if isinstance(target, str):
                        target = os.path.join(self.main["queue_directory"], target)
                    if any(reaches(target, listener) for listener in listeners):
                        return True
        return False

    def _pairs(self, flags: str) -> Iterator[tuple[str, str]]:
        command = [*self._postconf, flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise UnavailableError(f"{done.stderr.strip()}", "run `postfix check`")
        for line in done.stdout.splitlines():
            name, _, value = line.partition("=")
            yield name.strip(), value.strip()


def check(site: Site, folder: str | None, hop_lacks_smtputf8: bool) -> Iterator[Finding]:
    program = shutil.which("postconf") or shutil.which("postconf", path="/usr/sbin:/usr/local/sbin")
    if not program or not site.doors.keys() & _WAYS.keys():
        return
    postfix = Postfix([program, *(["-c", folder] if folder else [])])
    yield from _names(site, postfix)
    for door, (names, example) in _WAYS.items():
        if door not in site.doors:
            continue
        uses = [
            (server, name)
            for server in postfix.servers()
            for name in names
            if postfix.leads_to(server, name, site.doors[door])
        ]
        if not uses:
            yield warn(f"it sends no mail to the {door} door", f"see config/postfix/{example}")
            continue
        server, name = uses[0]
        yield ok(f"{name} leads to the {door} door")
        yield from _size(site, postfix, server)
        if door == "milter":
            yield from _milter(postfix, server)
        elif door == "smtp":
            yield from _return_path(site, postfix)
        if name == "content_filter":
            yield from _transport(postfix, postfix.value(server, name).partition(":")[0])
        if door != "milter" and hop_lacks_smtputf8 and _yes(postfix, server, "smtputf8_enable"):
            yield fail(
                "it accepts SMTPUTF8 mail that the next hop cannot take, and would bounce it",
                "postconf smtputf8_enable=no, or turn SMTPUTF8 on at the next hop",
            )


def _yes(postfix: Postfix, service: str, name: str) -> bool:
    return postfix.value(service, name).lower() == "yes"


def _size(site: Site, postfix: Postfix, server: str) -> Iterator[Finding]:
    limit = postfix.value(server, "message_size_limit")
    if limit.isdecimal() and not 0 < int(limit) <= site.settings.max_message_bytes:
        text = f"message_size_limit = {limit} admits more than max_message_bytes"
        yield warn(text, "raise max_message_bytes, or lower message_size_limit")


def _names(site: Site, postfix: Postfix) -> Iterator[Finding]:
    """Whether the addresses that Postfix shows us lead to the users who have lessons."""
    with closing(store_for(site.settings)) as store:
        logins = [user for user in store.counts() if user and "@" not in user]
    local = set(re.split(r"[\s,]+", postfix.main["mydestination"].lower()))
    known = {domain.lower() for domain in site.settings.local_domains}
    missing = sorted(domain for domain in local - known if re.fullmatch(r"[\w.-]+", domain))
    if logins and missing:
        text = f"mail to {logins[0]}@{missing[0]} is scored without the lessons of {logins[0]}"
        yield warn(text, f"set local_domains = {json.dumps(sorted([*known, *missing]))}")
    delimiter = postfix.main["recipient_delimiter"]
    if not set(delimiter) <= set(site.settings.recipient_delimiter):
        text = "mail to a tagged address would be scored without its user's lessons"
        yield warn(text, f'set recipient_delimiter = "{delimiter}" in hamwise.toml')


def _milter(postfix: Postfix, server: str) -> Iterator[Finding]:
    action = postfix.value(server, "milter_default_action")
    if action in ("reject", "accept"):
        fate = "bounce" if action == "reject" else "pass unscored, with any forged verdict"
        finding = fail if action == "reject" else warn
        text = f"while hamwise is down, mail would {fate}"
        yield finding(text, "postconf milter_default_action=tempfail")
    if postfix.value(server, "milter_protocol") != "6":
        yield warn("it speaks an old milter protocol", "postconf milter_protocol=6")
    jailed = postfix.services[server]["chroot"] == "y"
    if jailed and re.search(r"unix:/", postfix.value(server, "smtpd_milters")):
        text = "smtpd is confined to the queue folder, where an absolute path leads nowhere"
        yield fail(text, "use a port on loopback, or a path relative to the queue folder")


def _return_path(site: Site, postfix: Postfix) -> Iterator[Finding]:
    hop = parse_relay(site.settings.relay) if site.settings.relay else None
    if not isinstance(hop, Hop) or isinstance(hop.address, str):
        return
    for server in postfix.servers():
        host, _, port = postfix.services[server]["service"].rpartition(":")
        if ("25" if port == "smtp" else port) != str(hop.address[1]):
            continue
        for name in _FILTERS:
            if postfix.leads_to(server, name, site.doors["smtp"]):
                text = f"the return port {port} sends mail to hamwise again: a loop"
                yield fail(text, f"add `-o {name}=` to it in master.cf")
        if not is_loopback(host.strip("[]")):
            text = f"other hosts can skip the filter through port {port}"
            yield warn(text, f"name the service 127.0.0.1:{port} in master.cf")


def _transport(postfix: Postfix, name: str) -> Iterator[Finding]:
    service = f"{name}/unix"
    if service not in postfix.services:
        yield fail(f"master.cf has no transport {name}", "see config/postfix/after-queue.master.cf")
    elif not _yes(postfix, service, "disable_mime_output_conversion"):
        text = "it may re-encode mail on the way here, which breaks DKIM signatures"
        yield warn(text, f"postconf -P {service}/disable_mime_output_conversion=yes")
