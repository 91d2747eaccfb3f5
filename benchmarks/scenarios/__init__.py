"""Every scenario, by the name that selects it."""

from benchmarks.scenarios import dashboard, footprint, promptness, release, scale, speed

SCENARIOS = (
    speed.SCENARIOS
    | promptness.SCENARIOS
    | scale.SCENARIOS
    | footprint.SCENARIOS
    | dashboard.SCENARIOS
    | release.SCENARIOS
)
