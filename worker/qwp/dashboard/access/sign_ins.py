"""Who is signed in. This is kept here, not in the cookie, so that signing out ends every copy."""

import secrets
import threading
from dataclasses import dataclass

IDLE_LIMIT = 12 * 3600
AGE_LIMIT = 24 * 3600
MOST = 1000


@dataclass
class _SignIn:
    began: float
    used: float


class SignIns:
    """Give it the wall clock's time: a monotonic clock stands still while a laptop sleeps."""

    def __init__(self) -> None:
        self._by_id: dict[str, _SignIn] = {}
        self._lock = threading.Lock()

    def begin(self, now: float) -> str:
        """Return the new sign-in's id. If there are too many, the one idle for longest ends."""
        sign_in_id = secrets.token_urlsafe(18)
        with self._lock:
            if len(self._by_id) >= MOST:
                del self._by_id[min(self._by_id, key=lambda each: self._by_id[each].used)]
            self._by_id[sign_in_id] = _SignIn(began=now, used=now)
        return sign_in_id

    def is_valid(self, sign_in_id: str, now: float) -> bool:
        found = self._by_id.get(sign_in_id)
        return found is not None and now < min(found.used + IDLE_LIMIT, found.began + AGE_LIMIT)

    def record_use(self, sign_in_id: str, now: float) -> None:
        if found := self._by_id.get(sign_in_id):
            found.used = now

    def end(self, sign_in_id: str) -> None:
        with self._lock:
            self._by_id.pop(sign_in_id, None)
