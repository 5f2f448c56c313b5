"""Getting jobs to core sets, and getting work back from the dead."""
