"""The names of currencies in every language, whole ("Swiss francs") and as people shorten them ("francs")."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

from babel import Locale, localedata

from worker.spans.locales import (
    Lexicon,
    currencies_by_country,
    home_currencies,
    locales,
    lowered,
    own_currencies,
    plain_phrase,
)

#: The currencies that are named without their country abroad too.
WORLD_CURRENCIES = ("USD", "EUR", "GBP", "JPY", "CHF", "INR", "CNY", "RUB", "KRW")
_OTHER_SPELLINGS = {
    "u.s. dollar": "us dollar",
    "united states dollar": "us dollar",
    "pounds sterling": "british pounds",
}
# Parts of currencies' names that far more often mean something else.
_ORDINARY_WORDS = {"gold", "oro", "guinean", "zimbabwean", "marke", "dobras", "חדש", "вона", "вони"}


@dataclass(slots=True)
class Named:
    """What a name can stand for, and the languages that use it."""

    codes: set[str]
    languages: set[str]
    is_unit: bool = False  # one word, such as "francs", that is taken from a longer name


@cache
def currency_names(script: str) -> Lexicon[Named]:
    in_use = set().union(*currencies_by_country().values())
    names: dict[str, Named] = {}

    def add(name: str, code: str, language: str) -> Named:
        if name not in names:
            names[name] = Named({code}, {language})
        else:
            names[name].codes.add(code)
            names[name].languages.add(language)
        return names[name]

    for locale in locales(script):
        language, forms = locale.language, _forms(locale, in_use)
        # Short words of one language in Latin letters are other words in the next: Hungarian for pounds is "font".
        is_distinct = script != "Latin" or language == "en"
        familiar = own_currencies(language).union(WORLD_CURRENCIES if is_distinct else ("USD", "EUR"))
        uses = _uses(forms, locale)
        is_unit_first = min(forms["CAD"]).split()[0] in " ".join(forms["AUD"]).split()
        for code, spellings in forms.items():
            for name, is_plural in spellings.items():
                words = name.split()
                if code in familiar or len(words) > 1 or len(name) > 6 or (script in ("Chinese", "Thai") and name[1:]):
                    add(name, code, language)
                # In the singular, "real" and "sol" are more often other words.
                if code in familiar and (is_plural or script != "Latin" or (is_distinct and code in WORLD_CURRENCIES)):
                    unit = max(words if is_unit_first else words[::-1], key=uses.__getitem__)
                    if unit not in _ORDINARY_WORDS and unit[0].isalpha() and (len(unit) > 2 or script != "Latin"):
                        add(unit, code, language).is_unit = True
    # The locale data spells these one way only.
    for written, name in _OTHER_SPELLINGS.items() if script == "Latin" else ():
        names |= {each.replace(name, written, 1): named for each, named in names.items() if each.startswith(name)}
    return Lexicon(names)


def _uses(forms: dict[str, dict[str, bool]], locale: Locale) -> Counter[str]:
    """Count the currencies that have each word in their names. "South" and "New" belong to the countries' names."""
    places = " ".join(name for code, name in locale.territories.items() if code not in ("EU", "EZ"))
    of_places = set(lowered(places).split())
    return Counter(word for names in forms.values() for word in set(" ".join(names).split()) - of_places)


def _forms(locale: Locale, codes: set[str]) -> dict[str, dict[str, bool]]:
    """Return each currency's names in the locale, and whether each is used with numbers above one."""
    forms: dict[str, dict[str, bool]] = {}
    # Babel has no public list of the plurals, and its own wrappers of this data are several times slower.
    data = localedata.load(locale.language)
    titles, counted = data["currency_names"], data["currency_names_plural"]
    for code in codes & titles.keys():
        by_count = counted.get(code, {})
        plurals = {name for count, name in by_count.items() if count != "one"} or {titles[code]}
        forms[code] = {}
        for name in sorted({titles[code], *by_count.values()}, key=plurals.__contains__):
            if name != code:
                forms[code][lowered(plain_phrase(name))] = name in plurals
    return forms


def usual_currency(named: Named) -> str | None:
    """Return what a name that several currencies share means, unless the text points to another."""
    at_home = named.codes & set().union(*map(home_currencies, named.languages))
    return min(at_home) if len(at_home) == 1 else next((code for code in WORLD_CURRENCIES if code in named.codes), None)
