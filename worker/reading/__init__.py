"""What the model is asked about a document, and how its answers are read."""
