"""The record: tables, the ledger that writes state, and read-only queries."""
