"""`rocready`, with a sidecar that only lets CMD start. Run it as a program.

The real one costs a CPU-second to start, and most tests of the supervisor never ask it anything.
SIGUSR1 makes this one report a fault, and SIGUSR2 releases the supervisor afterwards.
SIGHUP makes it report a wrong result.
"""

import os
import sys

if sys.argv[1] == "run-sidecar":
    import _signal

    from probes.workers.title import set_title

    channel = int(sys.argv[3])
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    _signal.signal(_signal.SIGUSR1, lambda *_: os.write(channel, b"fault not_live 600"))
    _signal.signal(_signal.SIGHUP, lambda *_: os.write(channel, b"fault wrong_result 0"))
    _signal.signal(_signal.SIGUSR2, lambda *_: os.write(channel, b"released"))
    set_title("rocready", "sidecar")
    os.write(channel, b"configured 0")
    os.write(channel, b"trusted")
    os.read(channel, 1)  # until the supervisor is gone
else:
    import rocready
    from agent.supervisor import sidecar_process

    sidecar_process.ROCREADY = (*sidecar_process.ROCREADY[:-1], __file__)
    sys.exit(rocready.main())
