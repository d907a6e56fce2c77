"""Replaces secrets with `***` in text that is on its way to a report, a log, a push or a bundle.

The secrets are the values of variables and options with names such as HF_TOKEN and --api-key, and
the credentials in URLs. Evidence, a check's details and every log line are masked as they are
made, so a check need not mask anything itself.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

MASK = "***"
SHORTEST_SECRET = 6
"""Shorter values, such as `1` or `true`, appear in ordinary text."""
FRAGMENT = 12
"""Any this many characters of a secret are masked, so it may be cut, wrapped or quoted."""

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|KEY|CREDENTIAL|PASS(?:WORD|WD|PHRASE|CODE)?|AUTH(?:ORIZATION)?|COOKIE"
    r"|HEADERS|WEBHOOK|CONNECTION_STRING|_PWD|_PAT|_SAS|_JWT)S?(?![A-Z])"
)
# These only describe a secret (HF_TOKEN_PATH), or hold a command (ROCREADY_READY_IF_AUTH).
_HARMLESS_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|NAME|TYPE|MODE|METHOD|TIMEOUT|TTL|LIMIT|SIZE)$|^ROCREADY_[A-Z]+_IF_"
)
# Placeholders such as OPENAI_API_KEY=ollama, and words that reports need.
_COMMON_VALUE = re.compile(
    r"(?:en|dis)abled|default|required|optional|bearer|ollama|llama-server|sglang|comfyui|rocready"
    r"|python[\d.]*|gfx[\da-f]{3,4}",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://(?:[^\s:/@]*:((?:(?!://)\S)+)|([^\s:/@]{12,}))@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]+)=([^\s&]+)")
# In any text, whichever variable it came from: the `user:password` and the query of a URL.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^\s/\"]+(?=@)|(?<=[\w/]\?)[\w.%-]+=[^\s\"'\\]+")
_END_OF_CREDENTIALS = re.compile(r"\A[^\s\"@]+(?=@)")  # of a URL whose start is cut off
_LINE = re.compile(rf"[^\r\n]{{{SHORTEST_SECRET},}}")
_SCRIPT_OPTION = re.compile(r"-[a-z]{0,3}c")  # sh -c, bash -lc
_HEADER = re.compile(r"([\w-]+): *(.+)")
_JSON_FIELD = re.compile(r"""["']([\w-]+)["']: *["']([^"']+)""")
_SHELL_OPERATORS = "();<>|&\n"


def is_secret_name(name: str) -> bool:
    name = name.upper().replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


class Secrets:
    def __init__(self, *environments: Mapping[str, str], values: Iterable[str] = ()) -> None:
        """The secrets in these variables, and further `values` that are known to be secret."""
        in_variables = (_secrets_among(variables.items()) for variables in environments)
        self.values = values = frozenset(values).union(*in_variables)
        self._fragments = {part for value in values for part in _fragments(value)}
        # A short secret is masked only as a whole word: `device` must not spoil `device_missing`.
        short = sorted((value for value in values if len(value) < FRAGMENT), key=len, reverse=True)
        words = "|".join(map(re.escape, short))
        self._words = re.compile(rf"(?<!\w)(?:{words})(?!\w)") if short else None

    def mask(self, text: str) -> str:
        text = self._mask_fragments(text) if self._fragments else text
        text = self._words.sub(MASK, text) if self._words else text
        return _URL_CREDENTIALS.sub(MASK, text)

    def mask_excerpt(self, text: str) -> str:
        """For a program's output, in which a line may begin or end in the middle of a secret."""
        sizes = range(FRAGMENT - 1, SHORTEST_SECRET - 1, -1)  # longer pieces are masked anywhere
        starts = {value[:size] for value in self.values for size in sizes}
        ends = {value[-size:] for value in self.values for size in sizes}

        def mask_edges(match: re.Match[str]) -> str:
            line = match[0]
            line = next((MASK + line[size:] for size in sizes if line[:size] in ends), line)
            return next((line[:-size] + MASK for size in sizes if line[-size:] in starts), line)

        return _LINE.sub(mask_edges, _END_OF_CREDENTIALS.sub(MASK, self.mask(text)))

    def _mask_fragments(self, text: str) -> str:
        kept: list[str] = []
        masked_until = 0
        for start, fragment in enumerate(_fragments(text)):
            if fragment in self._fragments:
                if start >= masked_until:  # otherwise it continues the last match
                    kept += [text[masked_until:start], MASK]
                masked_until = start + FRAGMENT
        return "".join(kept) + text[masked_until:]


def _fragments(text: str) -> Iterator[str]:
    return (text[start : start + FRAGMENT] for start in range(len(text) - FRAGMENT + 1))


def _secrets_among(named_values: Iterable[tuple[str, str]]) -> set[str]:
    return {
        value
        for name, text in named_values
        for value in _secrets_in(name, text)
        if len(value) >= SHORTEST_SECRET and not _COMMON_VALUE.fullmatch(value)
    }


def _secrets_in(name: str, value: str) -> Iterator[str]:
    value = value.strip().strip("\"'")
    if "://" in value:
        in_url = ["".join(match) for match in _URL_PASSWORD.findall(value)]
        in_url += [text for key, text in _URL_PARAMETER.findall(value) if is_secret_name(key)]
        yield from (*in_url, *map(unquote, in_url))
    is_count = value.isdigit() and "TOKENS" in name.upper()  # MAX_TOKENS=131072
    is_file = value.startswith("/") and os.path.exists(value)  # GOOGLE_APPLICATION_CREDENTIALS
    if is_secret_name(name) and not is_count and not is_file:
        value = re.sub(r"^\w+://[^/]*/?", "", value)  # a webhook's host is no secret
        yield value
        # One entry of a list, or the value of one `Name: value` line, can turn up alone.
        yield from (part.strip() for part in re.split(r"[,\n]|: |Bearer ", value))


def _named_values(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Whatever a command line gives a name to: `--name X`, `--name=X`, `NAME=X`, a header, or a
    field in JSON. A word that is itself a command line, as after `sh -c`, is read too."""
    for index, word in enumerate(argv):
        inner = _shell_words(word)
        if len(inner) > 1:
            yield from _named_values(inner)
            if index and _SCRIPT_OPTION.fullmatch(argv[index - 1]):
                continue  # in the script `TOKEN=x app`, the value is not all that follows the =
        yield "", word  # a URL needs no name
        yield from _JSON_FIELD.findall(word)
        name, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[\w.-]+", name):
            yield name, value
            yield from _named_values([value] if name.startswith("-") else [])  # --env=TOKEN=x
        elif header := _HEADER.fullmatch(word):
            yield header[1], header[2]
        elif word.startswith("-"):
            most = 16 if word.endswith(("api-key", "api_key")) else 1  # vLLM takes several keys
            values = takewhile(_is_a_value, argv[index + 1 : index + 1 + most])
            yield from ((word, value) for value in values)


def _shell_words(script: str) -> list[str]:
    script = script.replace("\\\n", " ")
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SHELL_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # a quote is not closed, as in a comment with an apostrophe
        return re.findall(r"\S+|\n", script)


def _is_a_value(word: str) -> bool:
    is_option = word.startswith("--") or re.fullmatch(r"-[a-z]{1,4}", word)
    return not is_option and bool(word.strip(_SHELL_OPERATORS))


# Not from `os.environ`, in which the entry point leaves only a few variables.
_known = Secrets({os.fsdecode(name): os.fsdecode(value) for name, value in os.environb.items()})


def learn(variables: Mapping[str, str]) -> None:
    """From now on, mask the secrets in these variables too."""
    _add(_secrets_among(variables.items()))


def learn_command(argv: Sequence[str]) -> None:
    """From now on, mask the secrets on this command line too, such as the X of `--api-key X`."""
    _add(_secrets_among((name, _expanded(text)) for name, text in _named_values(argv)))


def _expanded(text: str) -> str:
    """With each $NAME filled in. As bytes, so that `os.environb` is what gives the values."""
    return os.fsdecode(os.path.expandvars(os.fsencode(text)))


def _add(values: set[str]) -> None:
    global _known
    if not values <= _known.values:
        _known = Secrets(values=_known.values | values)


def mask(text: str) -> str:
    return _known.mask(text)


def mask_excerpt(text: str) -> str:
    return _known.mask_excerpt(text)


def mask_all(value: Any) -> Any:
    """A copy of JSON-like data, with every string masked but the keys."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, Mapping):
        return {key: mask_all(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(mask_all, value))
    return value
