"""The child process of `pictures`: it is sent PDFs and pictures, and answers with their text.

It runs as a script and imports nothing of hamwise. It may die at any time.
"""

import io
import resource
import signal
import socket
import sys
from typing import Any

MAX_SECONDS = 1.0  # of CPU time for one attachment
MAX_MEMORY = 512 * 1024 * 1024
MAX_PIXELS = 16_000_000  # as decoded
_SIDE = 1200  # pixels that a page or a picture is brought to
_MAX_TEXT = 20_000  # characters
_MAX_CODES = 4
_IDLE = 5.0  # seconds


def serve(line: socket.socket) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    line.settimeout(_IDLE)
    requests = line.makefile("rb")
    while header := requests.read(4):
        data = requests.read(int.from_bytes(header))
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)  # its signal kills, even inside C code
        try:
            said = _page(data) if b"%PDF-" in data[:1024] else ["", *_picture(data)]
        except Exception:  # damaged, locked or too large: each library has its own errors
            said = []
        signal.setitimer(signal.ITIMER_PROF, 0)
        answer = "\0".join([text.replace("\0", "") for text in said]).encode(errors="replace")
        line.sendall(len(answer).to_bytes(4) + answer)


def _page(data: bytes) -> list[str]:
    import pypdfium2

    document = pypdfium2.PdfDocument(data)
    try:
        page = document[0]
        letters = page.get_textpage()
        text = letters.get_text_range(count=min(letters.count_chars(), _MAX_TEXT))
        picture = page.render(scale=_SIDE / max(page.get_size()), grayscale=True).to_pil()
        return [text.replace("\r", ""), *_codes(picture)]
    finally:
        document.close()


def _picture(data: bytes) -> list[str]:
    from PIL import Image

    picture: Image.Image = Image.open(
        io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "BMP", "WEBP")
    )
    picture.draft("L", (_SIDE // 2, _SIDE // 2))  # a JPEG is then decoded at a fraction of its size
    if picture.width * picture.height > MAX_PIXELS or min(picture.size) < 21:
        return []
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return _codes(picture.convert("L").reduce(max(max(picture.size) // _SIDE, 1)))


def _codes(picture: Any) -> list[str]:
    import zxingcpp

    only: Any = zxingcpp.BarcodeFormat.QRCode  # each release takes one format, and types it anew
    found = zxingcpp.read_barcodes(picture, formats=only, try_rotate=False)
    return [code.text[:2000] for code in found[:_MAX_CODES]]


if __name__ == "__main__":
    sys.modules["numpy"] = None  # type: ignore[assignment]  # optional for them, and large
    serve(socket.socket(fileno=0))
