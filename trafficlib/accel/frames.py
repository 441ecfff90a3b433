"""The task's clock and sizes."""

import numpy as np

FRAME_MS = 100
FRAME_S = FRAME_MS / 1000
HISTORY = 100  # frames that a forecast reads, if it has them
SHORTEST_HISTORY = 20
HORIZON = 50
HORIZONS_S = np.arange(1, HORIZON + 1) * FRAME_MS / 1000
OPEN_ROAD_M = 80.0  # a leader this far ahead is as good as none
