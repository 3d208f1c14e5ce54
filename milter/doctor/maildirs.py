"""Checks of what the watcher needs: Maildirs that it may change, and enough inotify watches."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from milter.doctor.findings import Finding, Site, fail, ok, warn
from milter.doctor.local import account, may
from milter.mailboxes.maildir import homes
from milter.mailboxes.maildir.disk import PARTS, Disk

WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_CAP_DAC_OVERRIDE = 1 << 1


def check(site: Site) -> Iterator[Finding]:
    if not site.settings.maildir:
        return
    homes.check(site.settings)
    found = homes.find(site.settings)
    if not found:
        text = f"there is no Maildir at {', '.join(site.settings.maildir)}"
        yield fail(text, "correct maildir; a Maildir holds cur, new and tmp")
        return
    closed = [] if _overrides_modes(site) else [p for p in found if not may(site, "-w", p)]
    if closed:
        text = f"{account(site).pw_name} cannot write to {len(closed):,}, such as {closed[0]}"
        yield fail(text, "install a drop-in from systemd/, as docs/service.md shows")
        return
    watches = 0
    for home in found.values():
        with closing(Disk(home)) as disk:
            watches += sum(len(PARTS) if is_folder else 1 for _, is_folder in disk.walk())
    limit = int(WATCH_LIMIT.read_text())
    text = f"{len(found):,} found, needing up to {watches:,} of {limit:,} inotify watches"
    if watches <= 0.8 * limit:  # the account's other programs need some too
        yield ok(text)
    else:
        yield warn(
            f"{text}; any more are polled", f"sysctl fs.inotify.max_user_watches={2 * watches}"
        )


def _overrides_modes(site: Site) -> bool:
    """Whether the running daemon has the capability that systemd/home-mail.conf grants."""
    if not site.pid:
        return False
    lines = Path(f"/proc/{site.pid}/status").read_text().splitlines()
    mask = next(line.split()[1] for line in lines if line.startswith("CapEff:"))
    return bool(int(mask, 16) & _CAP_DAC_OVERRIDE)
