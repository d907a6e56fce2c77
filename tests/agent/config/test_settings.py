import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import cli
from agent.config import options, settings
from agent.config.table import OPTIONS
from tests.rig.agent import free_port

PLAIN = [name for name, option in OPTIONS.items() if not option.named]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("interval", "90", 90),
        ("interval", "0.5", 0.5),
        ("interval", "90S\r", 90),
        ("interval", '"15m"', 900),
        ("interval", "1h30m", 5400),
        ("interval", "5 min", 300),
        ("interval", "250ms", 0.25),
        ("interval", "''", 60),
        ("hold", "off", 0),
        ("min_free_vram", "8GiB", 8 * 2**30),
        ("min_free_vram", "8 GB", 8 * 10**9),
        ("min_free_vram", "1.5gi", 3 * 2**29),
        ("min_free_vram", "8589934592", 2**33),
        ("expected_gfx", "GFX1100; gfx90a:xnack- 'gfx1201',", ("gfx1100", "gfx90a", "gfx1201")),
        ("expected_gfx", "gfx12-generic", ("gfx1200", "gfx1201")),
        ("expected_gfx", "any", ()),
        ("skip", "AMD-SMI,torch", {"amd_smi", "torch"}),
        ("speed", "True\r", True),
        ("min_tflops", "15 TFLOPS", {"": 15e12}),
        ("min_tflops", "GFX1100 = 20, gfx1201=15.5", {"gfx1100": 20e12, "gfx1201": 15.5e12}),
        ("min_vram_bandwidth", "1 GB/s; gfx1100=400GBps", {"": 1e9, "gfx1100": 4e11}),
        ("min_copy_bandwidth", "gfx12-generic=5GB/s", {"gfx1200": 5e9, "gfx1201": 5e9}),
        ("min_free_disk", "50 GB", {".": 50e9}),
        ("min_free_disk", "/Models=50GB /tmp=5 GB", {"/Models": 50e9, "/tmp": 5e9}),
        ("progress", '"Accepted  share | idle|"\r', ("Accepted share", "idle")),
        ("progress", "\u201c{ Rate } it/s\u201d", ("{rate} it/s",)),
        ("progress", '"state": "done"', ('"state": "done"',)),
        ("progress", "{'loss':|[ok] (1+1)...", ("{'loss':", "[ok] (1+1)...")),
        ("platform", " WSL ", "wsl"),
        ("reallocate", "Dry_Run", "dry-run"),
        ("port", "tcp://10.0.0.1:9839", 9839),
        ("host", "[::1]", "::1"),
        ("app_url", "Auto\r", "auto"),
        ("app_url", '"NONE"', "none"),
        ("app_url", "tcp://[::1]:8000", "tcp://[::1]:8000"),
        ("app_url", "'http://localhost:8000/Health'\r", "http://localhost:8000/Health"),
        ("python", '"/opt/My Env/python"', "/opt/My Env/python"),
    ],
)
def test_values_are_read_as_people_type_them(name, text, value):
    assert getattr(settings.load({}, {f"ROCREADY_{name.upper()}": text}), name) == value


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ('test -f "/a b"\r', 'test -f "/a b"'),
        ("'test -f \"/a b\"'", 'test -f "/a b"'),
        ('"$A" = "$B"', '"$A" = "$B"'),
    ],
)
def test_a_command_keeps_its_own_quotes(text, command):
    assert settings.load({}, {"ROCREADY_READY_IF_Model": text}).ready_if == {"model": command}


@pytest.mark.parametrize(
    ("name", "guess"),
    [
        ("INTREVAL", "INTERVAL"),
        ("GFX", "EXPECTED_GFX"),
        ("READYIF_X", "READY_IF_X"),
        ("WEIGHTS", ""),
    ],
)
def test_a_name_is_suggested_only_when_it_is_close(name, guess):
    [warning] = options.unknown_variables({f"ROCREADY_{name}": "1"})
    assert warning.partition("did you mean ")[2] == (guess and f"ROCREADY_{guess}?")


def test_a_floor_for_the_rate_goes_by_target():
    chosen = settings.load({"progress": "{rate} H/s", "min_rate": "2.5, GFX1100 = 1e6"}, {})
    assert chosen.min_rate == {"": 2.5, "gfx1100": 1e6}


def test_the_flag_wins_over_the_variable():
    assert settings.load({"grace": "7"}, {"ROCREADY_GRACE": "nonsense"}).grace == 7


@given(st.sampled_from(PLAIN), st.text() | st.from_regex(r"[0-9.e]+ ?[a-z]{0,3}"))
def test_any_text_is_read_or_refused_in_one_line(name, text):
    try:
        chosen = settings.load({name: text}, {})
    except options.UsageError as error:
        assert str(error).startswith(options.flag(name)) and "\n" not in str(error)
    else:
        assert chosen.timeout > 0 and 0 < chosen.port < 65536


@pytest.mark.parametrize(
    ("command", "name", "text", "allowed"),
    [
        (["serve"], "port", "70000", "65535"),
        (["check", "--json"], "interval", "-5", "90s"),
        # The supervisor itself reads the port, and leaves the other settings to the sidecar.
        (["run", "--no-wait", "--", "cat"], "port", "70000", "65535"),
        (["run", "--no-wait", "--", "cat"], "skip", "hip,torch", "at most one"),
    ],
)
def test_a_bad_setting_exits_2_with_one_line(node, command, name, text, allowed):
    done = node.rocready(*command, input="CMD ran", **{"port": free_port(), name: text})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert all(word in done.stderr for word in (f"ROCREADY_{name.upper()}", text, allowed))


@pytest.mark.parametrize(
    ("flags", "allowed"),
    [
        ({"timeout": "0"}, "above zero"),
        ({"interval": "nan"}, "duration"),
        ({"min_free_vram": "8"}, "with its unit"),
        ({"expected_gfx": "rx7900"}, "gfx1100"),
        ({"min_tflops": "rx7900=20"}, "gfx1100=20"),
        ({"min_vram_bandwidth": "400"}, "400GB/s"),
        ({"min_free_disk": "/models="}, "50GB"),
        ({"progress": "|"}, "Accepted share"),
        ({"progress": "x" * 501}, "500 characters"),
        ({"progress": r"step \d+"}, "not a pattern"),
        ({"progress": "job .* done"}, "not a pattern"),
        ({"progress": r"done\|idle"}, "not a pattern"),
        ({"progress": "job (done|skipped)"}, "not a pattern"),
        ({"progress": "idle | ^done"}, "not a pattern"),
        ({"min_rate": "5", "progress": "{rate} s/it"}, "not a time for each step"),
        ({"min_rate": "5", "progress": "{rate}ms/step"}, "not a time for each step"),
        ({"progress": "{speed} it/s"}, "no placeholder but"),
        ({"progress": "{rate} of {rate}"}, "at most once"),
        ({"progress": "done|{rate}"}, "some text beside"),
        ({"min_rate": "5"}, "ROCREADY_PROGRESS"),
        ({"min_rate": "5", "progress": "done"}, "ROCREADY_PROGRESS"),
        ({"min_rate": "5k", "progress": "{rate} it/s"}, "no unit"),
        ({"ready_if": "true"}, "READY_IF_MODEL"),
        ({"app_url": "http://localhost:9839/ready"}, "app's own port"),
        ({"require": "gpu"}, "rocminfo"),
        ({"require": "torch", "skip": "torch"}, "also skipped"),
        ({"require": "output"}, "only warns"),
        ({"require": "app"}, "APP_URL"),
        ({"app_url": "localhost:8000"}, "http://"),
        ({"app_url": "tcp://localhost"}, "tcp://HOST:PORT"),
        ({"app_url": "tcp://localhost:8000/health"}, "tcp://HOST:PORT"),
        ({"app_url": "tcp://localhost:9839"}, "app's own port"),
        ({"app_url": "none", "require": "app"}, "may be auto"),
        ({"host": "localhost:80"}, "without a port"),
        ({"root": "/no/such/place"}, "directory"),
    ],
)
def test_a_refusal_says_what_is_allowed(flags, allowed):
    with pytest.raises(options.UsageError, match=allowed):
        settings.load(flags, {})


@pytest.mark.parametrize(
    "flags",
    [
        {"remote_write_url": "htp://user:hunter2@example/"},
        {"remote_write_url": "example/hunter2/write"},
        {"app_url": "ftp://example/?key=hunter2"},
        {"remote_write_token": "hunter2\nmore"},
    ],
)
def test_a_refusal_hides_credentials(flags):
    with pytest.raises(options.UsageError) as error:
        settings.load(flags, {})
    assert "hunter2" not in str(error.value)


def test_a_misspelt_variable_warns_and_a_service_link_does_not(node):
    links = {"service_host": "10.0.0.1", "port_9839_tcp_addr": "10.0.0.1", "x_port": "tcp://a:1"}
    done = node.rocready("check", "--json", intreval=5, port="tcp://10.0.0.1:9839", **links)
    assert json.loads(done.stdout)["status"] == "pass"
    [line] = map(json.loads, done.stderr.splitlines())
    assert "ROCREADY_INTREVAL" in line["message"] and "ROCREADY_INTERVAL?" in line["message"]


@pytest.mark.parametrize("command", [["serve"], ["run", "--", "true"]])
def test_a_port_in_use_exits_2(node, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = node.rocready(*command, port=port)
    assert done.returncode == 2
    assert (
        done.stderr == f"rocready: ROCREADY_PORT is {port}, which is in use; expected a free port\n"
    )


@pytest.mark.parametrize(
    "arguments", [[], ["serv"], ["check", "--jsn"], ["run"], ["status", "--wait=x"]]
)
def test_a_usage_error_is_one_line(node, arguments):
    done = node.rocready(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_help_has_an_example_and_only_the_settings_that_the_command_uses(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        cli.main([command, "--help"], set())
    text = capsys.readouterr().out
    assert f"rocready {command}" in text.partition("examples:")[2]
    assert ("--grace" in text) == (command in ("run", "serve"))


def test_a_setting_that_a_command_does_not_use_is_still_accepted(node):
    assert node.rocready("explain", "--grace", "1m", input="nothing wrong").returncode == 1
