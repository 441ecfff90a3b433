"""One line for a failure that is not the user's doing, with the traceback kept in the log."""

import re
import traceback

from trafficlib.errors import InputError, RunError
from trafficlib.runtime.run import log_file

# What a traceback holds, from Python or the JVM, and what that means.
CAUSES = {
    r"no worker offered an executor": (
        "No Spark worker has taken on the job. Check that they are up and not busy."
    ),
    r"No space left on device|database or disk is full|File too large": (
        "The disk is full. Free some space and run the command again."
    ),
    r"OutOfMemoryError|MemoryError": (
        "Out of memory. Raise spark.driver_memory, or --driver-memory for spark-submit."
    ),
    r"H2OConnectionError|H2OServerError: HTTP 50[234]|(H2OCluster(Node)?|RestApi)NotReachable": (
        "The H2O cluster cannot be reached or has lost a node. Restart it and run again."
    ),
    r"All masters are unresponsive|SparkContext was shut down|stopped SparkContext": (
        "Spark has stopped or cannot be reached. Check the cluster and run again."
    ),
}


def explain(error: Exception) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    details = "".join(traceback.format_exception(error))
    # A failed Spark task's own error is the last Python one in the JVM's message.
    raised = re.findall(r"^[\w.]*Error\b.*", details, re.MULTILINE) or [repr(error)]
    known = (cause for sign, cause in CAUSES.items() if re.search(sign, details))
    cause = next(known, raised[-1][:300])
    try:
        with log_file().open("a", encoding="utf-8") as log:
            log.write(details)
    except OSError:
        return cause
    return f"{cause}\nDetails: {log_file()}"
