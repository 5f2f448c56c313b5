"""What a job with `--fast` stores from round to round."""
