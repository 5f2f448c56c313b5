"""What a person does with the answers: correcting them, and what later jobs learn from that."""
