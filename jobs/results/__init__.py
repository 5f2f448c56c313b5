"""A job's rows: choosing them, and writing them as listings, files and workbooks."""
