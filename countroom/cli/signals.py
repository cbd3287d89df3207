"""Ends a command on a signal. It leaves through `finally` blocks, so that no child process is left behind."""

import signal


class Stopped(BaseException):
    """A signal has stopped the command. A SystemExit would not do: inside a rule, it counts as the rule's failure."""

    def __init__(self, exit_status: int) -> None:
        self.exit_status = exit_status


def stop_on(number: signal.Signals, *, exit_status: int) -> None:
    def stop(*_: object) -> None:
        raise Stopped(exit_status)

    signal.signal(number, stop)
