"""ROCREADY_MODE: how much of the verdict takes effect."""

from dataclasses import replace

from agent.verdict.verdict import Verdict
from probes.results import Mode


def in_effect(verdict: Verdict, mode: Mode) -> Verdict:
    """What the routes answer, and what is done to CMD and to the instance."""
    if mode == "enforce":
        return verdict
    return replace(
        verdict,
        why_startup_fails=None,
        why_not_ready=verdict.failed_user_check,  # these checks replaced the group's own probes
        why_not_live=None,
        held=False,
        start_command=True,
        stop=None,
        move_for=None,
    )
