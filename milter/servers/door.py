"""What the daemon needs of each way in."""

from typing import Protocol


class Door(Protocol):
    async def close(self) -> None:
        """Stop accepting, drop idle clients and finish the mail in flight."""
