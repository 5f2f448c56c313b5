"""The only code that knows llama.cpp."""
