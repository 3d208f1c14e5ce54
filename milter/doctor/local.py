"""Checks of this host: the settings, the model, the state folder, the lessons and the daemon."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from ipaddress import ip_network
from pathlib import Path
from shlex import quote
from urllib.parse import urlsplit

from classifier import loading
from classifier.scoring.scorer import Scorer
from milter.doctor.findings import Finding, Site, fail, is_loopback, ok, warn
from milter.filtering.history.reading import History
from milter.settings.schema import SYSTEM_STATE
from milter.teaching.teacher import store_for

_LOW_DISK_MB = 200


def account(site: Site) -> pwd.struct_passwd:
    """Whom the daemon runs as. Root may read anything, so it asks on the state owner's behalf."""
    state = Path(site.settings.state)
    uid = state.stat().st_uid if os.geteuid() == 0 and state.exists() else os.geteuid()
    try:
        return pwd.getpwuid(uid)
    except KeyError:  # as in a container
        return pwd.struct_passwd((str(uid), "", uid, uid, "", "", ""))


def may(site: Site, flag: str, path: str | Path) -> bool:
    """test(1) as the daemon's account; `flag` is -r or -w."""
    user, command = account(site), ["test", flag, os.fspath(path)]
    if user.pw_uid == os.geteuid():
        return subprocess.run(command).returncode == 0
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    done = subprocess.run(command, user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
    return done.returncode == 0


def settings_file(site: Site, path: Path | None) -> Iterator[Finding]:
    settings = site.settings
    yield ok(f"{path} is valid" if path else "there is no file, so the defaults apply")
    if path and not may(site, "-r", path):
        name = account(site).pw_name
        yield fail(f"{name} cannot read {path}", f"chgrp {name} and chmod g+r the file")
    secret = urlsplit(settings.store).password or "password=" in settings.store
    if path and secret and path.stat().st_mode & 0o004:
        yield warn("anyone may read the password of the store", f"chmod o-r {quote(str(path))}")
    for key in ("reject_above", "quarantine_above"):
        if (getattr(settings, key) or 1) < settings.threshold:
            yield warn(f"{key} would hold back mail that is only unsure", "raise it to threshold")
    networks = [ip_network(text, strict=False) for text in settings.allowed_networks]
    if any(network.prefixlen == 0 for network in networks):
        yield warn("allowed_networks lets the whole internet in", "list your mail servers alone")
    for door, addresses in site.doors.items():
        outward = any(isinstance(a, tuple) and not is_loopback(a[0]) for a in addresses)
        if outward and all(network.is_loopback for network in networks):
            text = f"{door} listens beyond loopback, but refuses every other host"
            yield warn(text, "add your mail servers to allowed_networks")


def models(site: Site) -> Iterator[Finding]:
    settings = site.settings
    Scorer(loading.load(settings.model))
    if settings.topic_model:
        loading.load(settings.topic_model)
    if settings.model == "none":
        yield ok("blank: it knows only what it is taught")
    for path in {settings.model or str(loading.SHIPPED), settings.topic_model} - {"", "none"}:
        if may(site, "-r", path):
            yield ok(f"{path} is sound")
        else:
            text = f"{account(site).pw_name} cannot read {path}"
            yield fail(text, "chmod a+r the file, and keep it outside home folders")


def state(site: Site) -> Iterator[Finding]:
    folder, user = Path(site.settings.state), account(site)
    if os.path.isdir(SYSTEM_STATE) and os.geteuid() == 0 and folder != Path(SYSTEM_STATE):
        text = f"lessons go to {folder}, but the system service uses {SYSTEM_STATE}"
        yield warn(text, "unset state, HAMWISE_STATE and XDG_STATE_HOME")
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and may(site, "-w", nearest)):
        yield fail(f"{user.pw_name} cannot write in {nearest}", "set state to a folder of its own")
        return
    yield ok(f"{folder} {'belongs' if nearest == folder else 'will belong'} to {user.pw_name}")
    if (free := shutil.disk_usage(nearest).free // 2**20) < _LOW_DISK_MB:
        yield warn(f"only {free} MiB are free", "make room, or new lessons will be refused")
    if nearest != folder:
        return
    if strays := [path for path in folder.rglob("*") if path.lstat().st_uid != user.pw_uid]:
        remedy = f"chown -R {user.pw_name}: {quote(str(folder))}"
        yield fail(f"{strays[0]} belongs to another account", remedy)
    if folder.stat().st_mode & 0o007:
        text = "others may enter the folder, and lessons hold the text of mail"
        yield warn(text, f"chmod 700 {quote(str(folder))}")


def lessons(site: Site) -> Iterator[Finding]:
    with closing(store_for(site.settings)) as store:
        store.check()
        total = sum(count.ham + count.spam + count.inferred for count in store.counts().values())
        if damaged := store.damaged():
            yield fail(f"{len(damaged):,} are damaged", "run `hamwise lessons repair`")
        else:
            yield ok(f"the store is sound and holds {total:,}")
        if store.size() > 0.9 * site.settings.max_store_mb * 2**20:
            yield warn("it is nearly full, so the oldest are dropped", "raise max_store_mb")
        if store.shared:
            store.ping()
            yield ok(f"Redis answers, and {store.waiting():,} changes wait to be sent")


def history(site: Site) -> Iterator[Finding]:
    if days := site.settings.history_days:
        total = sum(one.messages for one in History(site.settings).users(days + 1).values())
        yield ok(f"it has {total:,} verdicts of the last {days} days")


def daemon(site: Site) -> Iterator[Finding]:
    if site.pid:
        yield ok(f"it is running, as process {site.pid}")
    elif site.doors or site.settings.maildir or site.settings.imap:
        yield warn("it is not running", "systemctl start hamwise, or hamwise serve")
    else:
        text = "it is not running, and the settings name no door"
        yield warn(text, "see docs/service.md; `hamwise filter` alone needs no daemon")
