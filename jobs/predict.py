"""`spark-submit jobs/predict.py ...` takes the arguments of `trafficlib predict`."""

import sys

from trafficlib.cli import main

main(["predict", *sys.argv[1:]])
