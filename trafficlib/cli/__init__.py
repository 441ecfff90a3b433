"""The command line. `trafficlib ...` and `spark-submit jobs/...` both come through `main`."""

import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from trafficlib.errors import InputError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 when done, 2 for the user's input or arguments, and 1 for anything else."""
    from trafficlib.cli.commands import app

    # As for Ctrl-C, the one interruption after which py4j can still be used to stop the JVM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="trafficlib")
    except InputError as error:
        _fail(str(error), 2)
    except Exception as error:
        from trafficlib.runtime.failures import explain

        _fail(explain(error), 1)
    finally:
        if runtime := sys.modules.get("trafficlib.runtime.run"):
            runtime.shut_down()
    sys.exit(0)


def _fail(message: str, code: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code)
