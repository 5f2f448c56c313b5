"""`nightmill organize`: sorting a job's files into a folder for each label."""
