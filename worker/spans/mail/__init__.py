"""Tells the parts of a mail apart: who wrote which words, and which of them are new."""

from collections.abc import Sequence

from worker.spans.mail.thread import Message, Thread

_FEWEST_LETTERS = 40  # of words that can tell what a mail is about


def messages(text: str) -> list[Message]:
    """Return a mail's messages, the newest first. A text that shows no sign of being a mail gives none."""
    return Thread(text).read()[1]


def is_telling(text: str, message: Message) -> bool:
    """Return whether a message has enough words to be understood alone. "FYI" and "Thanks" have not."""
    letters = (letter for words in message.words for letter in text[words.start : words.stop] if letter.isalnum())
    # A Chinese, Japanese or Korean character says as much as three letters.
    return sum(3 if letter >= "\u3040" else 1 for letter in letters) >= _FEWEST_LETTERS


def new_messages(text: str, thread: Sequence[Message]) -> Sequence[Message]:
    """Return the newest message, and if it tells nothing by itself, the earlier ones up to the first that does."""
    return thread[: next((number + 1 for number, message in enumerate(thread) if is_telling(text, message)), None)]


def new_text(text: str) -> str:
    """Return a mail's top headers and the words of its new messages. Other text is unchanged."""
    headers, thread = Thread(text).read()
    pieces = (text[words.start : words.stop] for message in new_messages(text, thread) for words in message.words)
    return "\n\n".join(filter(None, [headers, *pieces])) or text


def earlier_text(text: str) -> list[range]:
    """Return where a mail has the names and words of the messages that came before its new ones."""
    thread = messages(text)
    earlier = thread[len(new_messages(text, thread)) :]
    names = [range(message.author.start, message.author.end) for message in earlier if message.author]
    return names + [words for message in earlier for words in message.words]
