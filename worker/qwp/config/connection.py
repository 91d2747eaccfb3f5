"""Where Redis is and how the queues are laid out in it: what every program must agree on."""

from typing import Annotated, Literal

import msgspec

from qwp.config.declaration import about


class ConnectionSettings(msgspec.Struct, frozen=True, kw_only=True):
    redis_url: Annotated[
        str,
        about("Redis: redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://."),
    ] = "redis://localhost:6379/0"
    redis_password: Annotated[
        str, about("The Redis password, in place of one in the URL.", flag=False, secret=True)
    ] = ""
    redis_ca_file: Annotated[str, about("The authority that signed Redis's certificate.")] = ""
    redis_cert_file: Annotated[str, about("Our client certificate for Redis.")] = ""
    redis_key_file: Annotated[str, about("The key of our client certificate.")] = ""
    key_prefix: Annotated[
        str, about("The prefix that producers put before every key.", "redis.keyPrefix")
    ] = ""
    push_side: Annotated[
        Literal["left", "right"],
        about("The end of the pending list that producers push to.", "redis.pushSide"),
    ] = "left"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # URLs hold passwords, and reprs reach logs
