"""The machine: topology, placement and power."""
