"""`--fast`: guessing labels cheaply, and proving on a sample how many guesses may stand."""
