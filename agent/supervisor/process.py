"""The supervisor's main loop: an init for CMD, which also keeps a sidecar running.

It waits in one place, for a signal, a message from the sidecar or the next tick. It owns the
listening socket, so a probe that arrives while the sidecar restarts waits and is not refused.
"""

import math
import os
import select
import signal
from typing import Any, NamedTuple

from agent.clock import AwakeClock
from agent.logs import Log
from agent.supervisor import last_line, link, prctl, signals, workload
from agent.supervisor.command import CannotRunError, Command
from agent.supervisor.output import Output
from agent.supervisor.shutdown import Shutdown
from agent.supervisor.sidecar_process import RETRY_DELAYS, STOPPED_SECONDS, SidecarProcess

TICK_SECONDS = 0.25
SIDECAR_START_SECONDS = 5.0
SIDECAR_EXIT_SECONDS = 8.0  # to end its children, search CMD's output and make the last push
_BAD_SETTING = 2  # the sidecar's exit code, and then ours


class Policy(NamedTuple):
    """The settings that the supervisor acts on."""

    no_wait: bool
    grace: float
    hold: float


class Supervisor:
    def __init__(
        self,
        command: Command,
        output: Output,
        sidecar: SidecarProcess,
        shared: link.SharedMemory,
        log: Log,
        policy: Policy,
    ) -> None:
        self._command, self._sidecar, self._shared = command, sidecar, shared
        self._output, self._log, self._policy = output, log, policy
        self._clock, self._status = AwakeClock(), link.Status()
        self._now = 0.0
        self._earlier_children = workload.children()
        """Children that are not CMD's, like `tee` in `exec rocready run 2> >(tee log)`."""
        self._settings_valid = False
        self._start_timeout = 0.0
        self._start_command_at: float | None = None
        """None until CMD may start."""
        self._failed_forks = 0
        self._shutdown: Shutdown | None = None
        self._stay_until = 0.0
        """For HOLD and STOP_ON_FAULT: the probes are answered until then, though CMD has ended."""

    def run(self) -> int:
        """Returns the exit code of `run`."""
        prctl.adopt_orphans()
        caught, channel = signals.catch(), self._sidecar.channel
        timeout: float | None = 0
        while True:
            readable, _, _ = select.select([caught, channel.fileno()], [], [], timeout)
            # Before the signals are read: a deadline must not pass before we see our own SIGCONT.
            self._now = self._clock.now()
            for number in signals.received(caught):
                self._on_signal(number)
            if channel.fileno() in readable:
                kind, *arguments = channel.recv(256).split()
                self._on_message(kind, [argument.decode() for argument in arguments])
            self._reap_children()
            self._start_command_when_due()
            self._advance_shutdown()
            if self._may_exit():
                return self._finish()
            self._keep_sidecar_running()
            timeout = TICK_SECONDS if self._has_deadline() else None

    @property
    def _ended(self) -> bool:
        """CMD has ended, or will never start."""
        return self._status.code is not None

    @property
    def _command_is_running(self) -> bool:
        return bool(self._command.pid) and not self._ended

    def _has_deadline(self) -> bool:
        sidecar_is_running = self._sidecar.pid and self._sidecar.stopped_since is None
        return not (self._command_is_running and sidecar_is_running) or bool(self._shutdown)

    def _publish(self, **changes: Any) -> None:
        """Change the status, which the sidecar reads."""
        self._status = self._status._replace(**changes)
        self._shared.save_status(self._status)

    # Signals, messages and children

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGCONT and self._sidecar.stopped_since is not None:
            # Every process was stopped, we too. Give the sidecar time to get its own SIGCONT.
            self._sidecar.stopped_since = self._now
        if number in signals.NOT_FORWARDED:
            return
        if self._command_is_running:
            if number == signal.SIGTERM:
                self._publish(asked_to_stop=True)  # first, so that /ready closes before CMD drains
            self._command.forward(number)
        elif number in signals.STOP_REQUESTS:
            self._on_stop_request_without_command(number)
        elif number == signal.SIGTSTP and self._command.terminal.exists:
            self._suspend()

    def _on_stop_request_without_command(self, number: int) -> None:
        if not self._ended:
            self._publish(asked_to_stop=True, code=128 + number)
        elif self._shutdown and number in (signal.SIGINT, signal.SIGQUIT):
            # Ctrl-C ends the wait. A second SIGTERM does not: `timeout`, for one, sends two.
            self._shutdown.kill_at = self._now
        self._stop_what_is_left()

    def _on_message(self, kind: bytes, arguments: list[str]) -> None:
        if kind == link.CONFIGURED:
            self._settings_valid, self._start_timeout = True, float(arguments[0])
        if kind == link.TRUSTED or self._policy.no_wait:
            self._allow_command()
        if kind == link.FAULT:
            self._on_fault(reason=arguments[0], seconds_to_stay=float(arguments[1]))
        if kind == link.RELEASED and self._status.stopped_for_fault:
            self._stay_until = 0

    def _on_fault(self, reason: str, seconds_to_stay: float) -> None:
        # On SIGTERM a worker would commit its wrong result, and a trainer overwrite its checkpoint.
        kill_at_once = reason == "wrong_result"
        if self._command_is_running and not self._shutdown:
            self._shutdown = Shutdown(kill_at=math.inf)
            self._publish(stopped_for_fault=True, code_for_fault=int(reason == "not_live"))
            if not kill_at_once:  # not through `forward`, which would count it as a stop request
                signals.send(self._command.pid, signal.SIGTERM)
        elif self._shutdown and not self._shutdown.finished and kill_at_once:
            message = "ROCREADY_STOP_ON_FAULT kills what is still finishing: a result was wrong"
            self._log.write("error", message, cause="wrong_result")
        if self._shutdown:  # a wrong result also cuts short a stop that is under way
            kill_at = self._now + (0 if kill_at_once else self._policy.grace)
            self._shutdown.kill_at = min(self._shutdown.kill_at, kill_at)
        if self._status.stopped_for_fault and self._command_is_running:
            self._stay_until = self._now + seconds_to_stay

    def _reap_children(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            except ChildProcessError:
                return
            if not pid:
                return
            is_command = pid == self._command.pid and not self._ended
            if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
                if pid == self._sidecar.pid:
                    self._sidecar.stopped_since = self._now if os.WIFSTOPPED(status) else None
                elif is_command and os.WIFSTOPPED(status):
                    self._on_command_suspended(os.WSTOPSIG(status))
            elif is_command:
                self._on_command_ended(os.waitstatus_to_exitcode(status))
            elif pid == self._sidecar.pid:
                self._on_sidecar_ended(os.waitstatus_to_exitcode(status))
            else:
                self._earlier_children.discard(pid)

    # CMD

    def _allow_command(self) -> None:
        if self._start_command_at is None:
            self._start_command_at = self._now

    def _start_command_when_due(self) -> None:
        if self._ended or self._command.pid:
            return
        if self._start_command_at is None:
            if 0 < self._start_timeout <= self._now:
                ending = "ROCREADY_START_TIMEOUT ran out; CMD was not started"
                self._publish(gave_up=True, code=1, ending=ending)
        elif self._now >= self._start_command_at:
            self._start_command()

    def _start_command(self) -> None:
        try:
            self._command.start(self._output.command_streams)
        except CannotRunError as error:  # a check's child may be using the last free process
            self._failed_forks += 1
            if self._failed_forks < len(RETRY_DELAYS):
                self._start_command_at = self._now + RETRY_DELAYS[self._failed_forks]
            else:
                self._publish(code=error.code, ending=str(error))
        else:
            self._publish(command_pid=self._command.pid)

    def _on_command_ended(self, code: int) -> None:
        ending = f"{self._command.argv[0]} {_describe_exit(code)}"
        code = 128 - code if code < 0 else code
        if error := self._command.exec_error():
            code, ending = error.code, str(error)
        # SIGHUP can mean "reload", so a signal other than SIGTERM counts as a request to stop
        # only if CMD ends of it.
        by_signal = self._command.was_asked_to_stop_by(code - 128)
        asked = self._status.asked_to_stop or (by_signal and not self._status.stopped_for_fault)
        self._output.catch_up()  # first, since the sidecar names a crash from CMD's last lines
        self._publish(code=code, ending=ending, asked_to_stop=asked)
        self._command.terminal.take_back()
        if asked:
            self._stop_what_is_left()
        elif self._status.failed_unasked and (hold := self._policy.hold):
            self._stay_until = self._now + hold
            message = f"{ending}; ROCREADY_HOLD keeps the container for {hold:g} s"
            self._log.write("warning", message, fix="Open a terminal, and run `rocready status`.")

    def _stop_what_is_left(self) -> None:
        self._stay_until = 0
        if self._command.pid and not self._shutdown:
            self._shutdown = Shutdown(kill_at=self._now + self._policy.grace)

    def _advance_shutdown(self) -> None:
        if not self._shutdown or self._shutdown.finished:
            return
        not_the_workload = self._earlier_children | {self._sidecar.pid}
        if self._now >= self._shutdown.kill_at:
            # Once CMD has ended, its id may be given to a stranger.
            workload.kill(not_the_workload, group=0 if self._ended else self._command.pid)
        left = workload.processes(not_the_workload)
        for pid, number in self._shutdown.signals_due(self._now, self._ended, left):
            signals.send(pid, number)

    # Ctrl-Z

    def _on_command_suspended(self, number: int) -> None:
        terminal = self._command.terminal
        # After `bg` and then `fg`, the terminal is ours, and CMD only needs to be lent it again.
        only_needs_terminal = number in signals.TERMINAL_ACCESS and terminal.is_ours
        if terminal.exists and not only_needs_terminal and self._suspend():
            return  # the shell has resumed us, and its SIGCONT is forwarded next
        if terminal.is_ours and number != signal.SIGSTOP:
            self._command.forward(signal.SIGCONT)

    def _suspend(self) -> bool:
        self._sidecar.send(signal.SIGSTOP)  # or it would go on logging over the shell's prompt
        was_suspended = self._command.terminal.suspend_our_job()
        self._sidecar.send(signal.SIGCONT)
        return was_suspended

    # The sidecar

    def _keep_sidecar_running(self) -> None:
        sidecar = self._sidecar
        since = sidecar.stopped_since
        if since is not None and self._now - since >= STOPPED_SECONDS:
            sidecar.send(signal.SIGKILL)
            sidecar.forget()
            self._on_sidecar_failed("was stopped by a signal and not continued")
        if not sidecar.pid and self._now >= sidecar.restart_at:
            try:
                sidecar.start()
            except OSError as error:
                reason = signals.describe_fork_error(error)
                self._on_sidecar_failed(f"could not be started: {reason}")

    def _on_sidecar_ended(self, code: int) -> None:
        self._sidecar.forget()
        self._count_if_killed(code)
        if code == _BAD_SETTING and not self._settings_valid:
            self._publish(code=code)  # the sidecar has said which setting is wrong
        elif code == 0 and self._status.asked_to_stop:  # every process was sent SIGTERM
            self._sidecar.restart_at = self._now + RETRY_DELAYS[-1]
        else:
            self._on_sidecar_failed(_describe_exit(code))

    def _on_sidecar_failed(self, how: str) -> None:
        self._sidecar.schedule_restart(self._now)
        if self._policy.no_wait:
            self._allow_command()
        elif not self._settings_valid and self._sidecar.crashes >= len(RETRY_DELAYS):
            self._publish(code=1, ending=f"the sidecar cannot start: it {how}")
            return
        self._log.write("error", f"the sidecar {how}; restarting it", cause="agent_error")

    def _count_if_killed(self, code: int | None) -> None:
        """So that the next sidecar does not take this OOM kill for one of the workload's."""
        if code == -signal.SIGKILL:
            self._publish(sidecars_killed=self._status.sidecars_killed + 1)

    # The end

    def _may_exit(self) -> bool:
        workload_is_gone = self._ended and (not self._shutdown or self._shutdown.finished)
        return workload_is_gone and self._now >= self._stay_until

    def _finish(self) -> int:
        signals.block()  # Python drops its handlers as it exits, and the code must stay CMD's
        if self._sidecar.pid:
            self._count_if_killed(self._sidecar.stop(SIDECAR_EXIT_SECONDS))
        status = self._status
        if status.failed and self._settings_valid and not self._shared.load(link.LAST_WORDS):
            self._ask_another_sidecar_why()
        self._output.wait_for_readers(told_to_stop=self._shutdown is not None)
        last_line.write(self._log, status, self._shared.load(link.LAST_WORDS))
        return status.exit_code

    def _ask_another_sidecar_why(self) -> None:
        """What killed CMD may have killed the sidecar too. A new one names and pushes the cause."""
        try:
            self._sidecar.start()
        except OSError:
            return
        self._sidecar.stop(SIDECAR_START_SECONDS + SIDECAR_EXIT_SECONDS)


def _describe_exit(code: int) -> str:
    if code < 0:
        return f"died of signal {-code} ({signal.strsignal(-code)})"
    return f"exited with {code}"
