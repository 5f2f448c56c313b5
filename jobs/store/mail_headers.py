"""What a mail's headers state. It is kept with the document, as a text file may have the words of a mail."""

from datetime import datetime
from typing import NamedTuple


class MailHeaders(NamedTuple):
    """These are named as their columns are. Any other file has none of them."""

    mail_from: str | None = None
    mail_to: str | None = None
    mail_date: datetime | None = None
    mail_subject: str | None = None


NO_MAIL = MailHeaders()
MAIL_COLUMNS = MailHeaders._fields
