"""The QueueWorkerPool resource: the typed model from which the CRD is generated.

Fields that are worker settings are not repeated here: qwp.config.settings.DECLARATIONS gives their
place in the resource, their type and their description.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from qwp.config import settings
from qwp.cron import expression_error, is_zone
from qwp.errors import InvalidScheduleError, SettingError
from qwp.schedules import MAX_SCHEDULES, Schedule, check_together
from qwp_operator import cron

GROUP, VERSION = "qwp.dev", "v1alpha1"
KIND, PLURAL = "QueueWorkerPool", "queueworkerpools"
CONTAINER = "worker"

# The operator must agree with the workers on these, so a pool's `env` may not set them.
RESERVED_VARIABLES = tuple(
    f"QUEUE_{name}"
    for name in (
        *("ENABLED", "QUEUES", "REDIS_URL", "REDIS_PASSWORD", "KEY_PREFIX", "PUSH_SIDE"),
        *("JOB_TIMEOUT", "RATE_LIMIT", "FORWARD_UNKNOWN_TO", "AUTO_RETRY_FAILED"),
        *("METRICS_PORT", "BURST", "POOL", "POD"),
    )
)

Json = dict[str, Any]


def about(description: str, **bounds: Any) -> Meta:
    return Meta(description=description, **bounds)


_Replicas = Annotated[int, Meta(ge=0, le=10_000)]
_Seconds = Annotated[int, Meta(ge=0, le=7 * 86400)]
_SecretName = Annotated[str, Meta(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class SecretKey(Model, frozen=True):
    name: Annotated[_SecretName, about("A Secret in the pool's namespace.")]
    key: Annotated[str, about("The key in that Secret.", min_length=1, max_length=253)]


class Redis(Model, frozen=True):
    url: Annotated[
        str,
        about(
            "redis://host:6379/0; also rediss://, redis+sentinel:// and redis+cluster://. "
            "A short host name is a Service in the pool's namespace.",
            max_length=2048,
        ),
    ] = ""
    url_from: Annotated[SecretKey | None, about("Read the URL from a Secret, in place of url.")] = (
        None
    )
    password_from: Annotated[SecretKey | None, about("Read the password from a Secret.")] = None
    tls_secret_name: Annotated[
        _SecretName,
        about("A Secret with ca.crt and, for a client certificate, tls.crt and tls.key."),
    ] = ""


class Window(Model, frozen=True, kw_only=True):
    start: Annotated[str, about("When it opens, as a cron expression.", max_length=256)]
    end: Annotated[str, about("When it closes, as a cron expression.", max_length=256)]
    time_zone: Annotated[str, about("A zone such as Europe/Lisbon.", max_length=64)] = "UTC"
    min_replicas: Annotated[_Replicas, about("The fewest pods while it is open.")]


class ScheduleEntry(Model, frozen=True, kw_only=True):
    cron: Annotated[str, about("When it fires, as a cron expression.", max_length=256)]
    time_zone: Annotated[str, about("A zone such as Europe/Lisbon.", max_length=64)] = "UTC"
    queue: Annotated[
        str,
        about("The queue that gets the job. Any pool may serve it.", min_length=1, max_length=256),
    ]
    job: Annotated[str, about("The name of the job's handler.", min_length=1, max_length=256)]
    payload: Annotated[Json | list[Any] | None, about("The job's payload: a map or a list.")] = None


class Scaling(Model, frozen=True):
    min_replicas: Annotated[_Replicas, about("The fewest pods.")] = 0
    max_replicas: Annotated[_Replicas, about("The most pods.")] = 10
    target_wait_seconds: (
        Annotated[
            int,
            about(
                "Run the fewest pods on which 95% of jobs start within this long. "
                "targetPendingPerReplica, maxWaitSeconds and scaleDownDelaySeconds then do not "
                "apply.",
                ge=1,
                le=86400,
            ),
        ]
        | None
    ) = None
    target_pending_per_replica: Annotated[
        int, about("Run one pod for this many runnable jobs.", ge=1, le=2**31 - 1)
    ] = 10
    max_wait_seconds: Annotated[
        _Seconds, about("Add pods on top of the busy ones once a job has waited this long.")
    ] = 30
    scale_down_delay_seconds: Annotated[
        _Seconds, about("Shrink only to the highest size wanted within this long.")
    ] = 60
    wake_ahead_seconds: Annotated[
        _Seconds, about("Start pods this long before delayed jobs are due.")
    ] = 10
    fallback_replicas: Annotated[
        _Replicas, about("The fewest pods once Redis has been unreadable for 15 seconds.")
    ] = 1
    windows: Annotated[
        tuple[Window, ...], about("Higher minimums for parts of the day.", max_length=32)
    ] = ()


class Rollout(Model, frozen=True):
    strategy: Annotated[
        Literal["Surge", "Recreate"],
        about("With Surge new pods start first. With Recreate old pods finish and go first."),
    ] = "Surge"


class Disruption(Model, frozen=True):
    protect_busy_pods: Annotated[
        bool, about("Ask cluster-autoscaler and Karpenter not to evict pods that are running jobs.")
    ] = True


class DbMetrics(Model, frozen=True):
    url_from: Annotated[SecretKey, about("A Secret with mysql://user:password@host:port/db.")]


class Spec(Model, frozen=True, kw_only=True):
    image: Annotated[
        str, about("The worker image, with your handlers.", max_length=1024, pattern=r"^\S+$")
    ]
    queues: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=256)], ...],
        about(
            'The queues to serve, by their exact names. ["*"] is every queue.',
            min_length=1,
            max_length=1000,
        ),
    ]
    redis: Annotated[Redis, about("The Redis that holds the queues.")]
    enabled: Annotated[bool, about("With false, the pool drains to zero. Jobs stay.")] = True
    replicas: (
        Annotated[_Replicas, about("Pins the size. kubectl scale, an HPA or KEDA can set it.")]
        | None
    ) = None
    scaling: Annotated[Scaling, about("How the number of pods is chosen.")] = field(
        default_factory=Scaling
    )
    rollout: Annotated[Rollout, about("How old pods are replaced.")] = field(
        default_factory=Rollout
    )
    disruption: Annotated[Disruption, about("What node autoscalers may do to the pods.")] = field(
        default_factory=Disruption
    )
    schedules: Annotated[
        tuple[ScheduleEntry, ...],
        about("Jobs to queue at set times. Changing them rolls no pod.", max_length=MAX_SCHEDULES),
    ] = ()
    db_metrics: Annotated[
        DbMetrics | None, about("Write totals to the queue_metrics table in MySQL.")
    ] = None
    env: Annotated[tuple[Json, ...], about("Variables for your handlers, as in a container.")] = ()
    env_from: Annotated[
        tuple[Json, ...], about("ConfigMaps and Secrets to take variables from, as in a container.")
    ] = ()
    resources: Annotated[Json, about("The worker container's requests and limits.")] = {}
    template: Annotated[
        Json, about("A pod template, merged over ours by name. Our container is named worker.")
    ] = {}


class Condition(Model, frozen=True):
    type: Annotated[
        str, about("Ready, RedisReachable, Progressing, ScalingLimited or ResultsReported.")
    ]
    status: Annotated[Literal["True", "False", "Unknown"], about("Whether it holds.")]
    reason: Annotated[str, about("The cause, as one word.")]
    message: Annotated[str, about("The cause, as a sentence.")]
    last_transition_time: Annotated[str, about("When its status last changed.")]


class Status(Model, frozen=True):
    observed_generation: Annotated[
        int, about("The generation of the spec last acted on; -1 at first.")
    ] = 0
    replicas: Annotated[int, about("Pods, leaving out those that are stopping.")] = 0
    ready_replicas: Annotated[int, about("Pods that are ready.")] = 0
    updated_replicas: Annotated[int, about("Pods of the current revision.")] = 0
    desired_replicas: Annotated[int, about("The size that the operator wants.")] = 0
    reason: Annotated[str, about("Why the pool has its size.")] = ""
    pending: Annotated[int, about("Jobs waiting. Counts are absent while unknown.")] | None = None
    processing: Annotated[int, about("Jobs being run, by any worker.")] | None = None
    delayed: Annotated[int, about("Jobs that wait for their time.")] | None = None
    failed: Annotated[int, about("Jobs that have used up their attempts.")] | None = None
    code_schedules: (
        Annotated[int, about("Schedules that the pool's code has declared, if any.")] | None
    ) = None
    revision: Annotated[str, about("The pod-template-hash of the current pod template.")] = ""
    ready_revision: Annotated[str, about("The latest revision that has had a ready pod.")] = ""
    selector: Annotated[str, about("The label selector of the pool's pods.")] = ""
    conditions: Annotated[tuple[Condition, ...], about("The pool's health.")] = ()

    def condition(self, kind: str) -> Condition | None:
        return next((found for found in self.conditions if found.type == kind), None)


@dataclass(frozen=True)
class Pool:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: Spec
    given: Json
    """The worker settings that the user set, by name."""
    settings: settings.Settings
    """Those settings with their defaults, but without the way to Redis."""
    schedules: tuple[Schedule, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_pool(body: Json) -> Pool:
    """Raises SettingError for a spec that the CRD let through but that cannot be run."""
    try:
        spec = msgspec.convert(body.get("spec"), Spec)
    except msgspec.ValidationError as error:
        raise SettingError(str(error).replace("`$", "`spec")) from None
    given = _given_settings(body["spec"])
    loaded = settings.load(given, environ={})
    settings.check_for_worker(loaded)
    _refuse_reserved_variables(spec)
    _refuse_bad_windows(spec.scaling)
    meta = body["metadata"]
    identity = meta["namespace"], meta["name"], meta["uid"], meta["generation"]
    return Pool(*identity, spec, given, loaded, _read_schedules(spec))


def _given_settings(spec: Json) -> Json:
    given = {}
    for setting in settings.DECLARATIONS:
        if setting.resource_field:
            section, _, name = setting.resource_field.rpartition(".")
            value = (spec.get(section, {}) if section else spec).get(name)
            if value is not None:
                # YAML reads `maxMemory: 0` as a number.
                given[setting.name] = str(value) if setting.kind is str else value
    return given


def _read_schedules(spec: Spec) -> tuple[Schedule, ...]:
    schedules = []
    for index, one in enumerate(spec.schedules):
        try:
            schedules.append(
                Schedule.parse(one.cron, one.queue, one.job, one.payload, one.time_zone)
            )
        except InvalidScheduleError as error:
            raise SettingError(f"schedules[{index}]: {error}") from None
    try:
        return check_together(schedules)
    except InvalidScheduleError as error:
        raise SettingError(str(error)) from None


def _refuse_reserved_variables(spec: Spec) -> None:
    variables = list(spec.env)
    for container in spec.template.get("spec", {}).get("containers", ()):
        if container["name"] == CONTAINER:
            variables += container.get("env", ())
    for variable in variables:
        if variable["name"] in RESERVED_VARIABLES:
            raise SettingError(f"{variable['name']} comes from the pool's own fields, not from env")


def _refuse_bad_windows(scaling: Scaling) -> None:
    for index, window in enumerate(scaling.windows):
        name = f"scaling.windows[{index}]"
        for part, expression in ("start", window.start), ("end", window.end):
            if error := expression_error(expression):
                raise SettingError(f'{name}.{part} "{expression}" {error}')
        if cron.covers(window.start, window.end):
            raise SettingError(f"{name} never closes: its start fires whenever its end does")
        if not is_zone(window.time_zone):
            raise SettingError(
                f'{name}.timeZone "{window.time_zone}" is not a zone such as Europe/Lisbon'
            )
        if window.min_replicas > scaling.max_replicas:
            raise SettingError(
                f"{name}.minReplicas is {window.min_replicas}, "
                f"above maxReplicas ({scaling.max_replicas})"
            )
