"""What all requests share."""

import threading

from classifier.lessons.users import SITE
from milter.filtering.history.reading import History
from milter.filtering.screening import Screener
from milter.teaching.teacher import Teacher
from milter.web.attempts import Attempts
from milter.web.notices import Notices
from milter.web.sessions import Sessions

_PASSWORDS_AT_ONCE = 16  # Starlette has 40 threads


class Site:
    def __init__(self, screener: Screener) -> None:
        self.screener = screener
        self.sessions = Sessions(screener.settings.state)
        self.attempts = Attempts()
        self.checking = threading.Semaphore(_PASSWORDS_AT_ONCE)
        self.notices = Notices()
        self._teacher = Teacher(screener.settings, screener.scorer)
        self._reloading = threading.Lock()

    @property
    def history(self) -> History:
        return History(self.screener.settings)

    @property
    def teacher(self) -> Teacher:
        with self._reloading:
            if self._teacher.scorer is not self.screener.scorer:
                self._teacher.reload(self.screener.settings, self.screener.scorer)
        return self._teacher

    def threshold(self, user: str | None) -> float:
        """From the store: the scorer learns of a change only a moment later."""
        return self.teacher.threshold(user or SITE) or self.usual_threshold(user)

    def usual_threshold(self, user: str | None) -> float:
        """What holds for a user, or the site, that has chosen none."""
        return (self.teacher.threshold(SITE) if user else None) or self.screener.settings.threshold

    def close(self) -> None:
        self._teacher.close()
