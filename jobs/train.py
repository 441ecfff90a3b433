"""`spark-submit jobs/train.py ...` takes the arguments of `trafficlib train`."""

import sys

from trafficlib.cli import main

main(["train", *sys.argv[1:]])
