"""What must hold for any input. The fuzzer and the Hypothesis properties both check these."""

import re

from milter.filtering.tagging import Outcome, tag
from milter.servers.milter.session import Mail, Session
from milter.servers.milter.wire import ProtocolError
from milter.servers.spamd.request import MAX_HEAD, Reader, Refusal

BOM = b"\xef\xbb\xbf"
OURS = Outcome(None, "deliver", [("X-Hamwise", "ours")], "")
LIMIT = 200  # bytes of a message, so that short inputs reach it


def pieces(data, step):
    return [data[at : at + step] for at in range(0, len(data), step)]


def _header_lines(raw):
    """As a tolerant mail store reads them: up to a blank line, each with its folds."""
    fields = []
    for line in re.findall(rb".*\n|.+", raw):
        if line in (b"\n", b"\r\n"):
            break
        if fields and line.startswith((b" ", b"\t")):
            fields[-1] += line
        else:
            fields.append(line)
    return fields


def _is_verdict(field):
    name, colon, _ = field.lower().partition(b":")
    return bool(colon and re.fullmatch(rb"x-(spam|hamwise)(-[!-~]*)?[ \t]*", name))


def check_tagging(raw):
    tagged = tag(raw, OURS)
    bom = BOM if raw.startswith(BOM) and tagged.startswith(BOM) else b""
    # Filing rules see our verdict, whole, and no other.
    [ours] = filter(_is_verdict, _header_lines(tagged.removeprefix(bom)))
    assert ours in (b"X-Hamwise: ours\n", b"X-Hamwise: ours\r\n")
    # Nothing else was lost or added, but for the blank line that keeps a text a body.
    before, _, after = tagged.partition(ours) if ours not in raw else (None, None, None)
    if before is not None:
        fields = _header_lines(raw.removeprefix(bom))
        body = raw[len(bom) + sum(map(len, fields)) :]
        kept = bom + b"".join(field for field in fields if not _is_verdict(field)) + body
        parted = re.match(rb"\r?\n", after)
        assert before + after == kept or (parted and before + after[parted.end() :] == raw)
    if re.match(rb"From \S*[^\s:]\s.*\n", raw) and b":" not in raw.partition(b"\n")[0]:
        assert tagged.startswith(b"From ")
    assert tag(raw, OURS._replace(subject_tag="[SPAM]")).count(b"[SPAM]") >= 1


def facts(mail):
    return vars(mail) | {"content": mail.content.getvalue()}


def _milter_events(chunks):
    session, events = Session(LIMIT), []
    try:
        for chunk in chunks:
            session.feed(chunk)
            for event in iter(session.next_event, None):
                if isinstance(event, Mail):
                    events.append(facts(event))
                    event = session.conclude(event, OURS._replace(subject_tag="[SPAM]"))
                events.append(event)
    except ProtocolError as error:
        events.append(str(error))
    return events


def check_milter(data, step):
    events = _milter_events([data])
    assert events == _milter_events(pieces(data, step))
    for reply in events:
        # Each reply is whole frames, of which the last, and only that, answers the MTA.
        while isinstance(reply, bytes) and reply:
            end = 4 + int.from_bytes(reply[:4])
            current, reply = reply[4:end], reply[end:]
            assert len(current) == end - 4
            assert current[:1] in (b"im" if reply else b"Oacy")
            assert not reply or current[5:].count(b"\0") == 2


def _spamd_request(chunks):
    reader = Reader(LIMIT)
    try:
        request = next(filter(None, map(reader.feed, chunks)), None) or reader.end()
        return request, request.message(LIMIT)
    except Refusal as refusal:
        assert re.fullmatch(rb"SPAMD/1\.0 \d\d [ -~]+\r\n", refusal.reply)
        return None, refusal.reply


def check_spamd(data, step):
    request, message = _spamd_request([data])
    assert (request, message) == _spamd_request(pieces(data, step))
    if request:
        assert len(message) <= LIMIT and request.body in data
        assert sum(map(len, request.headers)) <= MAX_HEAD
        assert int(request.headers.get("content-length", len(request.body))) == len(request.body)
