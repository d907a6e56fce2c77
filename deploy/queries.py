"""The PromQL of the dashboard's panels. dashboard.py lays them out."""

GROUP = "project, container_group"
ON_REPLICA = "on (job, instance)"

Columns = dict[str, tuple[str, str]]
"""The query and the unit, by a legend or the heading of a column."""


def series(name: str, *matchers: str) -> str:
    matchers = ('container_group=~"$group"', *matchers)
    return f"rocready_{name}{{{', '.join(matchers)}}}"


def last(selector: str, window: str = "$__range") -> str:
    return f"last_over_time({selector}[{window}])"


def before_the_range(selector: str) -> str:
    """Looks back a day, since the receiver or the node may have been away as the range began."""
    return f"last_over_time({selector}[1d] offset $__range)"


def with_label(query: str, label: str, value: str, where: str = "", matches: str = "") -> str:
    return f'label_replace({query}, "{label}", "{value}", "{where}", "{matches}")'


def first_of(query: str, label: str, *sources: str) -> str:
    """Sets `label` to the first of the labels `sources` that is not empty."""
    for source in reversed(sources):
        query = with_label(query, label, "$1", source, "(.+)")
    return query


def with_fix(query: str, window: str) -> str:
    """Adds the label `fix` to each row: the one that most replicas gave for its cause."""
    given = f"{last(series('fix_info'), window)} or on (cause) {last(OUTPUT_CAUSE, window)}"
    fixes = f"group by (cause, fix) (topk by (cause) (1, count by (cause, fix) ({given})))"
    return f"({query}) * on (cause) group_left (fix) {fixes} or on (cause) ({query})"


# Paid time.


def hours(*matchers: str) -> str:
    """What each counter gained in the range.

    increase() would lose a replica's first sample, and guess past its last. It is used only where
    a counter went down, as a scraped sidecar's does when it restarts under the same `instance`.
    """
    counter = series("instance_seconds_total", *matchers)
    restarted = f"increase({counter}[$__range]) and resets({counter}[$__range]) > 0"
    older = f"clamp_min({last(counter)} - {before_the_range(counter)}, 0)"
    return f"(({restarted} or {older} or {last(counter)}) / 3600)"


def hours_by_cause(state: str) -> str:
    """Adds the fault. Time with no cause has its state as the cause.

    The counter has no fault, and one cause can have several. So a replica's hours go to the fault
    that this replica gave for the cause, and are split by its samples if it gave more than one.
    """
    key = "(job, instance, cause)"
    each = with_label(hours(f'state="{state}"'), "cause", state, where="cause")
    samples = f"sum by (job, instance, cause, fault) (count_over_time({FAILED}[$__range]))"
    share = f"{samples} / on {key} group_left () sum by {key} ({samples})"
    split = f"{share} * on {key} group_left (state) {each} or on {key} {each}"
    named = with_label(split, "fault", "unknown", where="fault")
    routine = "checking|loading|starting|shutting_down"
    return with_label(named, "fault", "start and stop", "cause", routine)


def hours_not_ready() -> str:
    return " or ".join(map(hours_by_cause, ("checking", "loading", "unready")))


def share_ready(by: str = "") -> str:
    paid = f"sum by ({by}) ({hours()})"
    return f"(sum by ({by}) ({hours(READY)}) or 0 * {paid}) / {paid}"


def seconds_to_ready() -> str:
    """For each replica that first became ready in the range."""
    waited = last(series("instance_seconds_total", 'state=~"checking|loading"'))
    ready = series("instance_seconds_total", READY)
    return (
        f"sum without (state, cause) ({waited}) > 0"
        f" and {ON_REPLICA} {last(ready)} unless {ON_REPLICA} {before_the_range(ready)}"
    )


# Slow replicas.


def replica_rates() -> str:
    """The workload's own rate where PROGRESS gives one, and else a known server's tokens."""
    tokens = f"rate({series('app_generated_tokens_total')}[30m]) > 0"
    return f"{series('workload_rate')} or {ON_REPLICA} {tokens}"


def with_card(query: str) -> str:
    card = series("gpu_info", 'gpu="0"')
    return f"({query}) * {ON_REPLICA} group_left (name) {card}"


def of_the_median(rates: str, peers: str) -> str:
    """Each of `rates`, divided by the median of three or more `peers` with its group and card."""
    alike, peers = f"({GROUP}, name)", with_card(peers)
    median = f"quantile by {alike} (0.5, {peers}) and count by {alike} ({peers}) >= 3"
    return f"{with_card(rates)} / on {alike} group_left () ({median})"


def slow_replicas() -> str:
    """Tokens depend on the requests too, so they count only beside a queue, and must be far off.

    A replica with a queue works as fast as it can, and one with none could only be faster.
    """
    own = series("workload_rate")
    tokens, waiting = series("app_generated_tokens_total"), series("app_requests_waiting")
    queued = f"(rate({tokens}[2m]) and min_over_time({waiting}[2m]) > 0)[30m:1m]"
    at_its_limit = f"(avg_over_time({queued}) and count_over_time({queued}) >= 5)"
    by_tokens = of_the_median(at_its_limit, f"{at_its_limit} or rate({tokens}[30m]) > 0")
    return f"{of_the_median(own, own)} < 0.8 or ({by_tokens} < 0.5 unless {ON_REPLICA} {own})"


def rate_and_gtt(replicas: str) -> Columns:
    """Two columns for these replicas."""
    gtt = f"sum without (gpu) ({series('gpu_gtt_used_bytes')})"
    return {
        name: (with_machine(with_card(f"({query}) and {ON_REPLICA} ({replicas})")), unit)
        for name, query, unit in (("rate", replica_rates(), "short"), ("GTT", gtt, "bytes"))
    }


# A trial group.


def would_have_done() -> str:
    """Beside rocready's own actions, what its probes would have made SaladCloud do."""
    asked = last(series("action", 'cause!="starting"'))
    unready = series("instance_seconds_total", 'state="unready"', 'cause!="shutting_down"')
    closed = f"{last(FAILED)} and on (job, instance, cause) {last(unready)}"
    dead = last(f"({FAILED} and {ON_REPLICA} {series('live')} == 0)", "$__range:1m")
    actions = (
        f"{asked} or {with_label(closed, 'action', 'close_ready')}"
        f" or {with_label(dead, 'action', 'fail_live')}"
    )
    observed = last(series("info", 'mode="observe"'))
    return f"count by ({GROUP}, action, cause, fault) (({actions}) and {ON_REPLICA} {observed})"


# The fleet now.


def with_machine(query: str, window: str = "5m") -> str:
    info = f"topk by (job, instance) (1, {last(series('info'), window)})"
    return f"({query}) * {ON_REPLICA} group_left (machine_id) {info}"


def replicas_by_state() -> dict[str, str]:
    """With MODE=off, a replica is ready though no round has passed."""
    ready, live, held = series("ready"), series("live"), series("held")
    waiting = f"(1 - {ready}) * (1 - {held}) * {live}"
    return {
        "ready": f"sum({ready} * {live})",
        "unproven": f"sum({waiting} * (1 - {series('started')}))",
        "held": f"sum({held} * {live})",
        "not ready": f"sum({waiting} * {series('started')})",
        "not live": f"sum(1 - {live})",
    }


def failed_replicas() -> str:
    """Those of the last 30 minutes that did not recover, with their causes.

    What a broken replica's output blames is a further cause.
    """
    harmless = (
        'cause!~"gpu_busy|probe_slow|files_changed|agent_error|stale|starting|app_unready'
        '|shutting_down"'
    )
    failed = last(series("cause", 'status="fail"', harmless), "30m")
    ready_if = last(series("cause", 'cause="check_failed"', 'fault="unknown"'), "30m")
    ready, live = last(series("ready"), "30m"), last(series("live"), "30m")
    unready = f"{failed} unless {ready_if} unless {ON_REPLICA} {ready} == 1"
    # A broken app has a cause that is otherwise harmless, and a replica can fail /live while ready.
    any_cause = series("cause", 'status="fail"', 'cause!="shutting_down"')
    signs = series("app_state", 'state="broken"') + f" or {series('live')} == 0"
    was_broken = last(f"({any_cause} and {ON_REPLICA} ({signs}))", "30m:30s")
    broken = f"{was_broken} unless {ON_REPLICA} {ready} * {live} == 1"
    crashed = last(series("ending", 'cause!="shutting_down"'), "30m")
    printed = f"{last(OUTPUT_CAUSE, '30m')} and {ON_REPLICA} ({unready} or {broken})"
    causes = f"{unready} or {broken} or {crashed} or {printed}"
    return f"group by (job, instance, {GROUP}, cause, fault) ({causes})"


def recent_failures() -> Columns:
    key = f"{GROUP}, cause, fault"
    each = first_of(with_machine(failed_replicas(), "30m"), "node", "machine_id", "instance")
    counts = {
        "nodes": f"count by ({key}) (group by ({key}, node) ({each}))",
        "starts": f"count by ({key}) ({each})",
    }
    return {name: (with_fix(query, "30m"), "short") for name, query in counts.items()}


def unready_replicas() -> str:
    """Each with the share of its last 30 minutes, and with its app's state if it has an app."""
    share = f"(1 - avg_over_time({series('ready')}[30m]))"
    each = f"({CLOSED}) * {ON_REPLICA} group_left () {share}"
    app = with_label(series("app_state"), "app", "$1", "state", "(.+)")
    return with_machine(f"{each} * {ON_REPLICA} group_left (app) {app} or {ON_REPLICA} {each}")


def by_card(figure: str) -> str:
    return f"{series('gpu_info')} * on (job, instance, gpu) group_left () {series(figure)}"


def slow_cards() -> str:
    """As the alert RocreadyGpuSlow, which leaves out the bandwidth of the PCIe slot too."""
    figures = " or ".join(with_label(by_card(SPEEDS[n][0]), "figure", n) for n in list(SPEEDS)[:2])
    speed = f"(({figures}) and {ON_REPLICA} {series('started')} == 1)"
    alike = "(name, gfx, figure)"
    replicas = f"count by {alike} (group by (name, gfx, figure, instance) {speed})"
    median = f"quantile by {alike} (0.5, {speed}) and {replicas} >= 5"
    return with_machine(f"{speed} / on {alike} group_left () ({median}) < 0.7")


READY, NOT_READY = 'state="ready"', 'state!="ready"'
FAILED = series("cause", 'status="fail"')
OUTPUT_CAUSE = series("output_cause")
CLOSED = f"{FAILED} and {ON_REPLICA} {series('ready')} == 0"
SPEEDS = {
    "FP32 rate": ("gpu_compute_flops", "flops"),
    "VRAM bandwidth": ("gpu_memory_bandwidth_bytes_per_second", "Bps"),
    "Host-to-GPU bandwidth": ("gpu_copy_bandwidth_bytes_per_second", "Bps"),
}
