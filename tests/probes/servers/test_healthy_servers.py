"""A healthy server is never disturbed, and never loses /ready."""

import itertools
import subprocess
import threading
import time
import tracemalloc
from dataclasses import replace

import pytest

from probes.servers import caller, client
from probes.servers.work import Canary, Record, Work
from probes.workload.processes import Process
from tests.rig.engines import (
    USERS_PROMPT,
    Comfyui,
    LlamaServer,
    OlderLlamaServer,
    Ollama,
    Sglang,
    Vllm,
)

HOUR = 3600


def generate(engine):
    engine.tokens += 500


@pytest.mark.parametrize("kind", [Vllm, LlamaServer])
def test_saturated_for_an_hour_with_slow_replies_it_gets_no_canary(follow, kind):
    server = follow(kind)
    server.run()
    server.engine.running, server.engine.waiting, server.engine.read_seconds = 2, 200, 90
    server.run(HOUR, each=90, meanwhile=generate)
    assert (server.seen, len(server.engine.canaries)) == (["pass"], 1)
    assert USERS_PROMPT not in f"{server.result()} {server.answers}"


def test_a_first_canary_behind_real_traffic_is_not_waited_for(follow):
    server = follow(Vllm)
    server.engine.running, server.engine.waiting = 2, 200
    server.run(HOUR, each=100, meanwhile=generate)
    assert (server.seen, len(server.engine.canaries)) == (["pending", "pass"], 1)


def test_a_server_too_busy_for_even_its_health_path_is_left_to_the_app_check(follow):
    server = follow(LlamaServer)
    server.run()
    server.engine.read_seconds = HOUR
    server.run(10)
    server.engine.replies["/health"] = 503, ""
    server.run(600, each=60)
    assert server.seen == ["pass"]


@pytest.mark.parametrize("kind", [Vllm, LlamaServer, OlderLlamaServer])
def test_a_long_prompt_yields_no_token_for_minutes(follow, kind):
    def one_more_batch(engine):
        engine.cache_use = getattr(engine, "cache_use", 0) + 0.001
        engine.prompt_tokens = getattr(engine, "prompt_tokens", 0) + 512

    server = follow(kind)
    server.run()
    server.engine.running = 1
    server.run(600, each=50, meanwhile=one_more_batch)
    assert (server.seen, len(server.engine.canaries)) == (["pass"], 1)


def test_sglang_stays_up_while_it_compiles_for_minutes(follow):
    server = follow(Sglang)
    server.run()
    server.engine.frozen = True
    for _ in range(5):
        server.run(60, each=60)
        assert server.answer.outcome == "up"
    server.engine.frozen = False
    server.run(5, each=5)
    assert server.seen == ["pass"] and server.record.stuck_for == 0


@pytest.mark.parametrize(
    ("kind", "options", "state", "model"),
    [
        (LlamaServer, ("-hf", "a/b"), {"key": "s3cret"}, "loaded"),
        (LlamaServer, ("--models-dir", "a"), {"key": "s3cret", "is_router": True}, "none"),
        (OlderLlamaServer, (), {"key": "s3cret"}, "loaded"),
        (Ollama, (), {"size_vram": 0}, "on_cpu"),
        (Ollama, (), {"loaded": [{"size_vram": 0}], "on_disk": [{}, {}]}, "on_cpu_among_several"),
    ],
)
def test_what_a_server_says_of_its_model(follow, kind, options, state, model):
    server = follow(kind, *options)
    vars(server.engine).update(state)
    server.run()
    assert server.answer.model == model


def test_silent_audio_sessions_may_hold_every_slot_of_a_llama_server(follow):
    server = follow(LlamaServer)
    server.run()
    server.engine.takes_audio, server.engine.running = True, 2
    server.run(HOUR, each=600)
    assert server.seen == ["pass"]


def test_one_comfyui_job_may_take_an_hour_and_hold_up_its_replies(follow):
    server = follow(Comfyui)
    server.engine.running = 1
    server.run()
    server.engine.read_seconds = HOUR
    server.run(HOUR, each=300)
    assert (server.seen, server.engine.canaries) == (["skip"], [])


@pytest.mark.parametrize(
    "error",
    [
        "HIP out of memory. Tried to allocate 2.00 GiB",
        "HIP error: out of memory",
        "HIP error: device-side assert triggered",
        "mat1 and mat2 shapes cannot be multiplied",
        "Invalid image file: HIP error: unspecified launch failure",
    ],
)
def test_comfyui_jobs_that_fail_for_their_own_reasons_never_count(follow, error):
    server = follow(Comfyui)
    server.engine.jobs = [error] * 5
    assert server.run().findings == ()


@pytest.mark.parametrize(
    ("kind", "options", "advances"),
    [
        (Vllm, (), True),
        (Sglang, ("--enable-metrics",), True),
        (LlamaServer, (), True),
        (Comfyui, (), False),
    ],
)
def test_the_record_says_whether_work_is_in_hand_and_advances(follow, kind, options, advances):
    server = follow(kind, *options, mode="observe")
    server.run()
    assert not (server.record.has_work_in_hand or server.record.counters_advance)
    server.engine.running = 1
    server.run(20, meanwhile=generate)
    assert (server.record.has_work_in_hand, server.record.counters_advance) == (True, advances)
    server.run(60, each=30)
    assert (server.record.has_work_in_hand, server.record.counters_advance) == (True, False)


def test_counters_do_not_advance_on_a_sign_of_life_an_old_reading_or_wrong_numbers():
    def after(first, second, seconds=5):
        record = Record(0, awaits_first=False).after_read(first, False)
        return record.at(seconds, "").after_read(second, False)

    advancing = after(Work(counters=1), Work(counters=2))
    assert advancing.counters_advance
    assert not advancing.after_canary(Canary("failed")).counters_advance
    assert not after(Work(counters=1), Work(counters=2), seconds=100).counters_advance
    assert not after(Work(sign_of_life=1), Work(sign_of_life=2)).counters_advance
    assert not advancing.after_read(Work(running=1), canary_is_unanswered=True).has_work_in_hand


@pytest.mark.parametrize(
    ("kind", "options", "path"),
    [
        (Vllm, (), "/v1/embeddings"),
        (LlamaServer, ("--embedding",), "/v1/embeddings"),
        (Ollama, (), "/api/embed"),
    ],
)
def test_an_embedding_model_is_asked_to_embed(follow, kind, options, path):
    server = follow(kind, *options)
    server.engine.embeds = True
    server.run(300, each=60)
    assert server.seen == ["pass"] and server.engine.asked(path)


@pytest.mark.parametrize(("kind", "status"), [(Vllm, "skip"), (LlamaServer, "warn")])
def test_a_key_that_we_lack_is_not_taken_from_the_command_line(follow, kind, status):
    server = follow(kind, "--api-key", "s3cret", env={"OPENAI_API_KEY": "s3cret"})
    server.engine.key = "s3cret"
    assert "answered 401" in server.run(300, each=60).summary
    assert server.seen == [status]
    assert not any(authorization for _, _, authorization in server.engine.requests)


@pytest.mark.parametrize(
    ("kind", "env"),
    [(Vllm, {"VLLM_API_KEY": "s3cret\r\n"}), (LlamaServer, {"LLAMA_API_KEY": "s3cret, other"})],
)
def test_a_key_under_the_servers_own_name_is_used_and_never_shown(follow, kind, env):
    server = follow(kind, env=env)
    server.engine.key = "s3cret"
    assert server.run().status == "pass" and len(server.engine.canaries) == 1
    assert "s3cret" not in f"{server.result()} {server.answers}"


@pytest.mark.parametrize(
    ("kind", "options", "state"),
    [
        (LlamaServer, (), {"is_router": True}),
        (LlamaServer, ("--sleep-idle-seconds", "60"), {"asleep": True}),
        (LlamaServer, ("--reranking",), {}),
        (LlamaServer, (), {"used_slots": 2}),
        (Vllm, ("--omni",), {}),
        (Vllm, (), {"asleep": True, "waiting": 3}),
        (Ollama, (), {"on_disk": []}),
        (Ollama, (), {"on_disk": [{"name": "a"}, {"name": "b"}]}),
        (Ollama, (), {"on_disk": [{"name": "a:cloud", "remote_host": "elsewhere"}]}),
    ],
)
def test_no_canary_loads_or_wakes_a_model_or_pushes_out_a_prompt(follow, kind, options, state):
    server = follow(kind, *options)
    vars(server.engine).update(state)
    server.run(300, each=60)
    assert server.engine.canaries == [] and not {"fail", "pending"} & set(server.seen)
    assert server.engine.asleep == state.get("asleep", False)


def test_llama_server_gets_one_canary_in_an_unused_slot_and_may_then_fall_asleep(follow):
    server = follow(LlamaServer, "--sleep-idle-seconds=60")
    server.engine.used_slots = 1
    server.run()
    server.engine.asleep = True
    server.run(300, each=60)
    assert [canary["id_slot"] for canary in server.engine.canaries] == [1]
    assert server.engine.asleep and server.seen == ["warn"]


def test_llama_server_gets_no_later_canary_once_users_have_taken_its_slots(follow):
    server = follow(LlamaServer)
    server.run()
    server.engine.used_slots = 2
    server.run(300, each=60)
    assert (server.seen, len(server.engine.canaries)) == (["pass"], 1)


def test_ollama_is_tried_once_as_it_was_loaded_and_may_then_unload(follow):
    server = follow(Ollama)
    server.engine.loaded = [{"size": 1, "size_vram": 1, "context_length": 512}]
    server.run()
    server.engine.loaded = []
    server.restart_sidecar()
    server.run(600, each=60)
    (canary,) = server.engine.canaries
    assert canary["options"]["num_ctx"] == 512 and "keep_alive" not in canary
    assert (server.seen, server.engine.loaded) == (["pass"], [])


@pytest.mark.parametrize(("number", "canaries"), [(-1, 1), (None, 2)])
def test_an_ollama_that_has_worked_has_no_model_loaded_after_a_restart(follow, number, canaries):
    server = follow(Ollama)
    server.engine.number = number
    server.run()
    server.running = replace(server.running, process=replace(server.running.process, program="new"))
    server.run(10)
    assert len(server.engine.canaries) == canaries


def test_a_counter_that_resets_is_no_stall_and_gives_no_negative_rate(follow):
    server = follow(Vllm)
    server.run()
    server.engine.running = 1
    server.run(100, meanwhile=generate)
    server.engine.tokens = 0
    for _ in range(20):
        (load,) = server.run(10, meanwhile=generate).details["servers"]
        assert load["tokens_per_second"] in (None, 50)
    assert (server.seen, len(server.engine.canaries)) == (["pass"], 1)


@pytest.mark.parametrize("interval", [60, 0, HOUR])
def test_a_gauge_that_is_stuck_above_0_is_cleared_by_a_canary(follow, interval):
    server = follow(Vllm, interval=interval)
    server.engine.running = 1
    server.run(600)
    assert server.seen == ["pass"]


def test_without_counters_a_queue_cannot_be_told_from_a_stall_so_nothing_more_is_sent(follow):
    server = follow(Vllm)
    server.engine.replies["/metrics"] = 200, "python_gc_objects_collected_total 1\n"
    server.run()
    server.engine.waiting = 200
    server.run(600, each=60)
    assert (server.seen, len(server.engine.canaries)) == (["warn"], 1)


def trickle():
    while True:
        yield b" "
        time.sleep(0.01)


@pytest.mark.parametrize(
    "reply",
    [
        lambda: (200, itertools.repeat(b"[" * 65536, 1600)),
        lambda: (200, itertools.repeat(b"x" * 65536)),
        lambda: (200, trickle()),
        lambda: (200, "[" * 100_000),
        lambda: (200, f"<html>{USERS_PROMPT}\nvllm:generation_tokens_total {USERS_PROMPT}"),
        lambda: (200, "vllm:generation_tokens_total NaN"),
        lambda: (200, {"choices": [{"logprobs": {"token_logprobs": [USERS_PROMPT]}}]}),
        lambda: (200, {"choices": [{"logprobs": None}]}),
        lambda: (302, ""),
        lambda: (429, {"error": "slow down"}),
        lambda: (501, [1]),
        lambda: (503, {"error": {"message": "Loading model"}}),
        lambda: (500, {"error": "unexpected server status: llm server loading model"}),
    ],
)
def test_a_reply_that_is_huge_endless_or_unexpected_only_warns(follow, monkeypatch, reply):
    monkeypatch.setattr(client, "BODY_SECONDS", 0.2)
    server = follow(Vllm)
    server.engine.replies = {"/metrics": reply(), "/v1/completions": reply()}
    tracemalloc.start()
    result = server.run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.status, len(server.engine.canaries)) == ("warn", 1) and peak < 16 << 20
    assert USERS_PROMPT not in f"{result} {server.answers}"


def test_llama_server_fails_a_request_that_ends_inside_a_character_and_is_healthy(follow):
    server, error = follow(LlamaServer), {"message": "Failed to parse input at pos 0: \ufffd"}
    server.engine.replies["/v1/completions"] = 500, {"error": error}
    assert server.run(10).findings == ()


@pytest.mark.parametrize(("interval", "expected"), [(60, 11), (300, 3), (0, 1)])
def test_an_idle_server_gets_at_most_one_canary_an_interval(follow, interval, expected):
    vllm = follow(Vllm, interval=interval)
    vllm.run()
    vllm.run(600, each=20)
    sglang = follow(Sglang, interval=interval)
    sglang.run()
    sglang.run(600, each=20)
    assert (len(vllm.engine.canaries), sglang.engine.asked("/health")) == (expected, expected)
    assert (sglang.seen, sglang.engine.canaries) == (["pass"], [])


@pytest.mark.parametrize("kind", [Vllm, Sglang, LlamaServer, Ollama])
@pytest.mark.parametrize("setting", [{"mode": "observe"}, {"skip": "inference"}])
def test_no_canary_is_sent_under_observe_or_skip(follow, kind, setting):
    server = follow(kind, **setting)
    server.run(180, each=60)
    assert server.engine.canaries == [] and not {"fail", "pending"} & set(server.seen)
    assert [answer.outcome for answer in server.answers.servers.values()] == ["up"]
    assert not (kind is Sglang and server.engine.asked("/health"))


def refuse_threads(monkeypatch, name):
    """As at the container's limit on processes, but only for the threads with this name."""
    start = threading.Thread.start

    def refuse(thread):
        if thread.name == name:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", refuse)


def test_a_container_that_can_start_no_thread_has_not_stalled(follow, monkeypatch):
    server = follow(Vllm)
    server.engine.running = 1
    server.run()
    server.run(10, meanwhile=generate)
    refuse_threads(monkeypatch, "inference")
    server.run(600, each=60, meanwhile=generate)
    assert server.seen == ["pass"]


def test_sglang_needs_over_a_second_for_its_health_path_also_with_no_thread(follow, monkeypatch):
    server = follow(Sglang)
    answer = server.engine.answer
    server.engine.answer = lambda path, body: time.sleep(1.1) or answer(path, body)
    monkeypatch.setattr(caller, "QUICK_ANSWER_SECONDS", 1)
    refuse_threads(monkeypatch, "request")
    assert server.run().status == "pass" and server.answer.outcome == "up"


def test_an_ollama_runner_that_has_ended_since_the_scan_is_no_warning(follow):
    server = follow(Ollama)
    with subprocess.Popen(["true"]) as runner:
        server.running = replace(server.running, children=(Process(runner.pid, "ollama"),))
    assert server.run().findings == ()


@pytest.mark.parametrize("interval", [0, HOUR])
def test_a_single_fault_is_tried_again_long_before_live_would_fail(follow, interval):
    server = follow(Vllm, interval=interval)
    server.engine.number = None
    server.run()
    server.engine.number = -1
    server.run(60, each=60)
    assert server.seen == ["fail", "pass"]
