"""The rules by which tenants take turns, and their names, in the form that the scripts take."""

import msgspec

from qwp.config.settings import Settings

OTHER_QUEUES = ""


class Rules(msgspec.Struct, omit_defaults=True):
    """One queue's. Workers store them beside its jobs, so that commands can apply them too."""

    field: str
    concurrency: int | None = None
    rates: tuple[tuple[int, int], ...] = ()  # at most so many jobs in so many milliseconds


def tenancy_of(settings: Settings) -> dict[str, Rules]:
    """Queue -> its rules, with those for OTHER_QUEUES. Empty without --fair-by."""
    if not settings.fair_by:
        return {}
    concurrencies, rates = settings.tenant_concurrencies, settings.tenant_rate_limits
    return {
        queue: Rules(
            settings.fair_by,
            concurrencies.get(queue),
            tuple((jobs, seconds * 1000) for jobs, seconds in sorted(rates.get(queue, ()))),
        )
        for queue in sorted({OTHER_QUEUES, *concurrencies, *rates})
    }


def as_argument(tenant: bytes | None) -> list[int] | bool:
    """For lua/lib/pending_lists.lua. None stands for `pending` itself."""
    return False if tenant is None else list(tenant)
