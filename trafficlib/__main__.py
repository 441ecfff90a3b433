"""`python -m trafficlib`."""

from trafficlib.cli import main

main()
