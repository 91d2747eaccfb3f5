"""Redis's clock cannot be set, so tests move a schedule's next tick instead."""


def move_tick(redis, view, seconds, prefix=""):
    """Put the next tick `seconds` from now, or before now if negative. Returns that tick."""
    tick, queue = redis.time()[0] + seconds, view.schedule.queue
    others = redis.zrange(f"{prefix}qwp:ticks:{queue}", 0, -1, withscores=True)
    earliest = min([tick, *(int(score) for other, score in others if other.decode() != view.id)])
    with redis.pipeline() as at_once:
        at_once.zadd(f"{prefix}qwp:ticks", {view.id: tick})
        at_once.zadd(f"{prefix}qwp:ticks:{queue}", {view.id: tick})
        at_once.hset(f"{prefix}qwp:tally:{queue}", "tick", earliest).execute()
    return tick
