"""Every scenario, by the name that selects it."""

from benchmarks.scenarios import (
    dashboard,
    deployed,
    flood,
    footprint,
    promptness,
    records,
    redis_cost,
    release,
    scale,
    shards,
    speed,
    tenants,
)

SCENARIOS = (
    deployed.SCENARIOS
    | speed.SCENARIOS
    | promptness.SCENARIOS
    | scale.SCENARIOS
    | redis_cost.SCENARIOS
    | shards.SCENARIOS
    | footprint.SCENARIOS
    | dashboard.SCENARIOS
    | flood.SCENARIOS
    | tenants.SCENARIOS
    | records.SCENARIOS
    | release.SCENARIOS
)
