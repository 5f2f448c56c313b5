"""Words that guard against a misleading quote or an outdated value. They are mostly English and Korean."""

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def _words(*patterns: str) -> str:
    return rf"\b(?:{'|'.join(patterns)})\b"


#: It asks for something, or says what was settled.
WANTS = _any(
    _words(
        "please|kindly|must|expect|require[ds]?|demand|request|want|need|would like|I['’]d like|could you",
        "(?:is|are) to|due|payable|to pay|pay by|remit|(?<!sub[- ])total|balance|outstanding|rent is",
        "agreed?|approved|carried|accept(?:s|ed)|decided|confirm|bitte|veuillez|merci de|montant|à payer",
    ),
    "betrag|바랍니다|주십시오|주세요|요청|합계|청구 금액|입금하실|잔[금액]|결정",
)
#: In a field's name and description, it shows that the field is for what the document wants.
FIELD_OF_WANT = _any(
    r"\A(?!.*\b(?:vat|tax|gst|deposit|discount|net|subtotal|fee|already)\b)(?:(?:amount|sum)\s*\Z|.*"
    + _words("total|due|owed|owing|outstanding|payable|to pay|be paid|claimed|agreed|deadline|by when|by which")
    + "|.*(?:합계|기한|청구))"
)
FIELD_OF_LAW = _any(_words("state|law|jurisdiction"))
#: Such a field's value is the name that follows this.
BEFORE_JURISDICTION = _any(
    r"(?:(?:the\s+)?laws?\s+of\s+)?(?:(?:the\s+)?(?:state|commonwealth|province)\s+of\s+)?(?=\S)"
)
ROUNDING = _any(r"\b(?:round|rundung|arrondi)")
BEFORE_ID = _any(r"(?:\b(?:no|nr|n[°º]|num(?:ber|éro|ero)?|ref(?:erence)?|id)|nummer|[#№]|번호|番号|号)\W{0,4}\Z")
BEFORE_DEADLINE = _any(
    rf"(?:{_words('by|before|later than|due|deadline|bis|avant|plus tard|limite|échéance')}|기한).{{0,25}}\Z"
)
AFTER_DEADLINE = _any(".{0,10}까지")

#: Beside a sum, it shows that the sum is not what the document is about.
BYGONE = _any(
    _words(
        "previous|last (?:bill|invoice|month|year)|earlier|old|original(?:ly)?|first estimate|brought forward",
        "advertised|fell due|was (?:due|for)|received (?:your|on|with)|deposit|sub[- ]?total|VAT at",
        "net(?! total| amount| pay)",
        "(?:was|were|been|is|already|fully|I|we) (?:paid|received|settled|cleared)",
    ),
    "지난|전월|입금 (?:확인|완료)|완납|받았습|bereits|ursprünglich|déjà|précédent",
)
#: In a line of a bill, it shows that the sum is not yet the total.
BEFORE_TAX = _any(_words("excl(?:uding|uded|usive)?|before (?:tax|VAT|GST|discount|rounding)"))
PROPOSAL = _any(
    r"\b(?:propos|suggest|recommend)",
    _words(
        "mov(?:ed|es) (?:a|that|to)|motion|offer(?:ed|s)|ask(?:ed|s)|wanted|requested|quoted|put forward|opened at",
        "floated|considered|allegation",
    ),
    "제안|제시|vorschlag|schlug",
)
REFUSAL = _any(
    r"\b(?:reject|refus|declin|dismiss|object|withdr[ae]w)",
    _words(
        r"turned (?:\w+ )?down|voted (?:\w+ )?(?:down|against)|decided against|said no|ruled (?:\w+ )?out",
        "fell|failed|lost|dropped|defeated",
    ),
    "거절|부결|기각|반대|abgelehnt|lehnte|rejet",
)
#: After a proposal, this is as good as a refusal.
DENIAL = _any(r"\A(?!if|should|unless).{0,60}(?:\b(?:not|cannot|nicht|pas)\b|n['’]t\b|않)")
THE_PROPOSAL = _any(r"(?:the|der|la) (?:proposal|motion|idea|offer|request|suggestion|plan|vorschlag|proposition)")

#: Beside a statement, it takes back or limits what that says.
HEDGE = _any(
    r"\b(?:den[iy]|claim|alleg|doubt|suppos|assum|reject|refus|propos|accord|kein)",
    _words(
        "not|no|never|if|unless|only|except|provided|subject|until|but|though|although|should|whether|says?|said",
        "nicht|wenn|falls|sofern|pas|si|sauf",
    ),
    r"n['’]t\b|않|없|못|경우|다면",
)

_SELF = "paper|work|study|article|letter|lease|agreement|contract|report|invoice|notice|document|year|month|week"
#: It opens with a word that points back, or answers what went before.
POINTS_BACK = _any(
    r"\A\W*"
    + _words(
        r"he|she|they|his|her|their|its|it(?! (?:is|was|has been|may be|seems) \w+ (?:that|to)\b)",
        "and|because|but|however|instead|so|yet|also|both|such|otherwise|if (?:so|not)|the (?:latter|former|motion)",
        "(?:after|before|for|in|on) (?:that|the (?:first|second|latter|former))",
        f"(?:this|that|these|those)(?! (?:{_SELF}))",
    ),
    r"\A(?:\S+ ){1,3}(?:accept|agree|refuse|decline|object)e?d\W*\Z",
    r"\A(?:그는|그녀|그들|이는|이것|그러나|하지만|따라서)",
)
PERSON = _any(_words("he|she|him|his|her"))
_NOT_NAMES = _words(
    "The|An|We|It|In|On|At|If|As|But|And|This|That|When|After|Since|Please|Your?|Our|My|Last|He|She|His|Her",
    r"\w+day|January|February|March|April|May|June|July|August|\w+ember|October",
)
NAME = re.compile(rf"\b(?!{_NOT_NAMES})[A-Z][a-z]+")
