"""What a setting's annotation declares, and reading its value from text as people type it."""

from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Meta

from qwp.errors import SettingError

_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_YEAR = 366 * 86400

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Seconds = Annotated[float, Meta(ge=0, le=_YEAR)]
Period = Annotated[float, Meta(gt=0, le=_YEAR)]


def about(description: str, resource: str | None = None, **extra: Any) -> Meta:
    return Meta(description=description, extra={"resource": resource, **extra})


class Declaration(NamedTuple):
    name: str
    type: Any
    default: Any
    description: str
    flag: str | None
    variable: str
    resource_field: str | None
    accepts: str
    secret: bool

    @property
    def kind(self) -> Any:
        """bool, int, float, str, tuple or Literal."""
        base = get_args(self.type)[0]
        return get_origin(base) or base


def _accepts(base: Any, bounds: Meta) -> str:
    if base is bool:
        return "1 or 0 (also true, false, yes, no, on, off)"
    if get_origin(base) is Literal:
        return " or ".join(get_args(base))
    if base not in (int, float):
        return "text"
    number = "a whole number" if base is int else "a number of seconds"
    low = f"from {bounds.ge}" if bounds.gt is None else f"above {bounds.gt} and up"
    return f"{number} {low} to {bounds.le}"


def declare(name: str, annotation: Any, default: Any) -> Declaration:
    base, *metas = get_args(annotation)
    extra = metas[-1].extra
    return Declaration(
        name=name,
        type=annotation,
        default=default,
        description=metas[-1].description,
        flag="--" + name.replace("_", "-") if extra.get("flag", True) else None,
        variable="QUEUE_" + name.upper(),
        resource_field=extra["resource"],
        accepts=extra.get("accepts") or _accepts(base, metas[0]),
        secret=extra.get("secret", False),
    )


def _from_text(setting: Declaration, text: str) -> object:
    """Text as people type it -> a value to validate. None means that it was left empty."""
    text.encode()  # raises for what the system could not decode
    if setting.secret:
        return text.rstrip("\r\n") or None  # `echo password | base64` leaves a newline
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] in "'\"":  # an env file read without a shell
        text = text[1:-1].strip()
    if not text:
        return None
    if setting.kind is tuple:
        return [part.strip() for part in text.split(",") if part.strip()]
    if setting.kind is bool:
        return _BOOLEANS.get(text.lower(), text)
    if setting.kind is Literal:
        return text.lower()
    return setting.kind(text)


def parse(setting: Declaration, given: object) -> object:
    """The valid value, or None if none was given."""
    try:
        value = _from_text(setting, given) if isinstance(given, str) else given
        return None if value is None else msgspec.convert(value, setting.type)
    except UnicodeError:
        shown = "bytes that are not UTF-8"
    except (ValueError, msgspec.ValidationError):
        # This may be a URL with a password, given as bytes or a library's type. Show only the type.
        shown = type(given).__name__ if setting.accepts == "text" else repr(given)
    names = f"{setting.flag} ({setting.variable})" if setting.flag else setting.variable
    raise SettingError(f"{names} accepts {setting.accepts}, not {shown}")
