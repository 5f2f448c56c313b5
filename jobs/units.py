"""Amounts with their units, as a person reads them."""

import math
from datetime import datetime


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def brief_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{figure(1000 * seconds)} ms"
    return f"{figure(seconds)} s" if seconds < 600 else duration(seconds)


def figure(value: float | None, digits: int = 3) -> str:
    """Format a number with at least `digits` significant digits, and never an exponent."""
    if not value:
        return "" if value is None else "0"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def money(amount: float | None, currency: str) -> str:
    return "" if amount is None else _in_currency(figure(amount, 4), currency)


def brief_money(amount: float, currency: str) -> str:
    return _in_currency(f"{amount:,.2f}" if amount >= 0.1 else figure(amount, 2), currency)


def _in_currency(number: str, currency: str) -> str:
    return f"{number} {currency}" if currency.isalpha() else f"{currency}{number}"


def gigabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.{2 if size_bytes < 1e9 else 1}f} GB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def watt_hours(joules: float) -> str:
    return f"{joules / 3600:,.{3 if joules < 3600 else 1}f} Wh"


def local_time(instant: datetime) -> str:
    return f"{instant.astimezone():%a %d %b %H:%M %Z}"


def yes_or_no(truth: bool) -> str:
    return "yes" if truth else "no"
