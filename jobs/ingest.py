"""`spark-submit jobs/ingest.py ...` takes the arguments of `trafficlib ingest`."""

import sys

from trafficlib.cli import main

main(["ingest", *sys.argv[1:]])
