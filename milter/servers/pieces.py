"""Collecting a message as it arrives."""

_SMALL = 4096


class Pieces:
    """Each byte is copied once. A buffer that grows among those of other clients is moved often."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[bytes | bytearray] = []
        self._small = bytearray()  # put together, or a trickle would take many times its size

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        if len(piece) < _SMALL:
            self._small += piece
        else:
            self._pieces += (self._small, piece)
            self._small = bytearray()

    def getvalue(self) -> bytes:
        whole = b"".join([*self._pieces, self._small])
        self._pieces, self._small = [whole], bytearray()
        return whole
