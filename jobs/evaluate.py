"""`spark-submit jobs/evaluate.py ...` takes the arguments of `trafficlib evaluate`."""

import sys

from trafficlib.cli import main

main(["evaluate", *sys.argv[1:]])
