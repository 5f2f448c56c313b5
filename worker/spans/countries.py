"""Finds a text's country by an address, a tax's name or a domain, among the countries that share a currency sign."""

import re
from functools import cache

from babel import Locale

_US_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
    "|Alabama|Alaska|Arizona|Arkansas|California|Colorado|Connecticut|Delaware|Florida|Georgia|Hawaii|Idaho|Illinois"
    "|Indiana|Iowa|Kansas|Kentucky|Louisiana|Maine|Maryland|Massachusetts|Michigan|Minnesota|Mississippi|Missouri"
    "|Montana|Nebraska|Nevada|New (?:Hampshire|Jersey|Mexico|York)|Carolina|Dakota|Ohio|Oklahoma|Oregon|Pennsylvania"
    "|Rhode Island|Tennessee|Texas|Utah|Vermont|Virginia|Washington|Wisconsin|Wyoming"
)
_PROVINCES = "Ontario|Qu[eé]bec|British Columbia|Alberta|Manitoba|Saskatchewan|Nova Scotia|New Brunswick|Newfoundland"
_AUSTRALIAN_STATES = "NSW|QLD|New South Wales|Queensland|Tasmania|(?:Western|South) Australia"
#: By currency: the country's domain, its names at the end of an address, and its postcodes, taxes and tax numbers.
_COUNTRIES = {
    "USD": ("us", r"USA|U\.S\.A|United States(?: of America)?", rf"(?:{_US_STATES}),? +\d{{5}}|EIN:? \d\d-\d{{7}}"),
    "CAD": (
        "ca",
        f"Canada|{_PROVINCES}",
        r"[ABCEGHJ-NPRSTVXY]\d[A-Z] \d[A-Z]\d|[A-Z][a-z]+,? (?:ON|BC|QC|AB|MB|SK|NS|NB),? [A-Z]\d[A-Z]\d[A-Z]\d"
        r"|[A-Z][a-z]+, (?:ON|BC|QC)|GST ?/ ?PST|TVQ|QST|(?<!:\d\d )(?<![AaPp][Mm] )HST",
    ),
    "AUD": (
        "au",
        f"Australia|{_AUSTRALIAN_STATES}",
        r"(?:NSW|VIC|QLD|Vic|Qld),? +[2-4]\d{3}|[A-Z]\w+,? (?:ACT +2[69]|SA +5\d|WA +6\d|TAS +7\d|NT +08)\d\d"
        r"|A\.?B\.?N\W{0,3}\d\d(?: ?\d{3}){3}",
    ),
    "NZD": ("nz", "New Zealand|NZ", r"NZBN|(?:Auckland|Wellington|Christchurch|Dunedin),? (?!19|20)\d{4}"),
    "SGD": ("sg", "Singapore", r"(?i:Singapore) \(?\d{6}|UEN"),
    "HKD": ("hk", "Hong Kong(?: SAR)?|Kowloon", "香港九龍|香港新界"),
    "TWD": ("tw", "Taiwan", "統一編號|統一發票"),
    "MXN": ("mx", "M[eé]xico|CDMX", r"CFDI|R\.?F\.?C\W{1,3}[A-ZÑ&]{3,4}-?\d{6}-?\w{3}"),
    "ARS": ("ar", "Argentina", r"CUIT|C\.U\.I\.T"),
    "CLP": ("cl", "Chile", ""),
    "COP": ("com.co", "Colombia", ""),
    "SEK": ("se", "Sweden|Sverige", r"SE\d{10}01|[Bb]ankgiro"),
    "NOK": ("no", "Norway|Norge", "MVA|Foretaksregisteret"),
    "DKK": ("dk", "Denmark|Danmark", "CVR"),
    "ISK": ("is", "Iceland|Ísland", "VSK"),
    "JPY": ("jp", "Japan", r"消費税|税込|〒 ?\d{3}-\d{4}"),
    "CNY": ("cn", "China|PRC", "增值税"),
    "INR": ("in", "India", "GSTIN|[CSI]GST"),
    "PKR": ("pk", "Pakistan", "NTN"),
    "LKR": ("lk", "Sri Lanka", ""),
    "NPR": ("np", "Nepal", ""),
}
#: Stands for the currency of a country that has a goods and services tax, which the United States has not.
SOME_GST_COUNTRY = "GST"
_DOMAIN = re.compile(
    r"(?:(?:@|\bwww\.|://)[\w.-]{1,80}|\b[a-z][\w-]{2,40}(?=\.(?:ca|com|(?:com?|org|net|govt?)\.[a-z]{2})\b))"
    r"(?:\.[a-z]{2,})+\b(?!@)",
    re.IGNORECASE,
)
_TOWN = re.compile(r"(?:\b(?P<preposition>[a-z]+)\s+)?(?P<town>(?:[A-ZÀ-Ý\d][\w.'/-]*,? +){1,6})\Z")


def currencies_shown(text: str) -> tuple[list[str], list[str]]:
    """Return a currency for each sign of the text's own country, and one for each place that it may only mention."""
    shown, mentioned = [], [SOME_GST_COUNTRY] if re.search(r"\bGST\b", text) else []
    domains = [domain.lower() for domain in _DOMAIN.findall(text)]
    for currency, (suffix, _, _) in _COUNTRIES.items():
        names, marks = _patterns(currency)
        shown += [currency for _ in marks.finditer(text)]
        for name in names.finditer(text):
            before = text[max(0, name.start() - 80) : name.start()].rpartition("\n")[2]
            town, ends_line = _TOWN.search(before), text[name.end() : name.end() + 1] in "\n"
            if (ends_line and not before.strip()) or re.search(r"(?i)country:\s*\Z", before):
                shown.append(currency)
            elif town and town["town"].split(",")[-2:][0].strip() not in _nations():
                if re.search(r"[,\d] +\Z", before):
                    # A sentence may name any place ("a fair in Sydney, Australia"), but seldom with a street number.
                    is_address = not town["preposition"] or re.search(r"\d.*,", town["town"])
                    (shown if is_address else mentioned).append(currency)
                elif ends_line and not before.endswith("New "):  # "Sydney Australia", or a firm's name
                    mentioned.append(currency)
        # One foreign reader among many does not make a mail foreign.
        count = sum(domain.endswith(f".{suffix}") for domain in domains)
        if count:
            (shown if 2 * count >= len(domains) else mentioned).append(currency)
    return shown, mentioned


@cache
def _patterns(currency: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    _, names, marks = _COUNTRIES[currency]
    following = r" *(?:[.,;)|·•\t\n]|\Z)| +(?:[-–] |\d{3}|[A-Z]\d[A-Z]|Tel|Phone)"
    at_end_of_address = rf"\b(?=[A-ZÍ])(?i:{names})(?={following})"
    return re.compile(at_end_of_address), re.compile(rf"(?<![A-Za-z\d])(?:{marks or '(?!)'})(?![A-Za-z\d])")


@cache
def _nations() -> set[str]:
    """Return the names that come before a country in a list of countries, where an address would have a town."""
    return {*Locale("en").territories.values(), "US", "USA", "U.S.", "UK", "Britain", "Korea"} - {"Singapore"}
