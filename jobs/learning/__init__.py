"""The one learner: people's corrections teach it, and so do the full reads of a job with `--fast`."""

MOST_EXAMPLES = 5000
