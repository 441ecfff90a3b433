"""`spark-submit jobs/nightly.py ...` takes the arguments of `trafficlib nightly`."""

import sys

from trafficlib.cli import main

main(["nightly", *sys.argv[1:]])
