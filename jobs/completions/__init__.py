"""A chat or a text completion as OpenAI defines it: what may be asked, and the form of the answer."""

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
ENDPOINTS = (CHAT, TEXT)
