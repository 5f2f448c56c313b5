"""Throw random faults at two workers, then check that nothing was lost, doubled or stuck, and that energy adds up.

The models have random weights, so that the time goes to faults and not to inference. The lease is 3 s.
It needs root, to mount a disk that it can fill.
"""
