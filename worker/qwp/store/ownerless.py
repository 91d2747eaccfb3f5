"""Finding the entries of `processing` that PHP workers hold, or have left behind.

Only its bytes tell whether an entry is one of our running jobs, and those may be too many for one
script. So they are compared here, by hash, and the script checks only what has changed since.
"""

from collections import Counter
from collections.abc import Container, Iterator

from qwp.store.connection import RedisConnection
from qwp.store.pages import PAGE, Pages
from qwp.store.workers import Workers


class Ownerless:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis, self._workers = redis, Workers(redis)

    def find(
        self, queue: str, limit: int, reclaim: bool = False, among: Container[int] | None = None
    ) -> Iterator[bytes]:
        """Up to `limit`, oldest first. With `reclaim`, each is now at the back of `pending`.

        `among` holds the hashes of the only ones wanted. Some may be missed if older entries leave
        meanwhile.
        """
        pages, start = Pages(self._redis, queue, "processing"), 0
        owned: dict[str, int] = {}  # token -> the hash of its job
        passed: Counter[int] = Counter()  # the hashes of the entries that were taken for owned ones
        while limit > 0 and (page := pages.read(start, start + PAGE)):
            owned = {
                job.token: owned[job.token] if job.token in owned else hash(job.data)
                for job in self._workers.running(queue, without_data=owned)
            }
            owners = Counter(owned.values())
            candidates: list[bytes] = []
            for entry in page:
                start = entry.position + 1
                if passed[hash(entry.data)] < owners[hash(entry.data)]:
                    passed[hash(entry.data)] += 1
                    continue
                if among is None or hash(entry.data) in among:
                    candidates.append(entry.data)
                if len(candidates) == limit:
                    break
            if not candidates:
                continue
            numbers = {hash(data): number for number, data in enumerate(candidates, 1)}
            compared = {token: numbers.get(job_hash, 0) for token, job_hash in owned.items()}
            request = {"queue": queue, "compared": compared, "reclaim": reclaim}
            found = self._redis.run("ownerless", request, *candidates)
            yield from (candidates[number - 1] for number in found)
            limit -= len(found)
            if reclaim:
                start -= len(found)
