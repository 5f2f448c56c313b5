"""For the tests of formats: two texts, and short forms of what `read` gives."""

KOREAN = (
    "회의록\n\n다음 달부터 창고 임대료가 오르기 때문에 새 건물을 알아보기로 했습니다. 담당자는 금요일까지 보고합니다."
)
WESTERN = "Invoice for the café’s façade\n\nThe naïve estimate was €1,200 – “too low”, said the owner in Köln."


def outcomes(items):
    assert len({item.member for item in items}) == len(items)
    return {item.member: item.text or f"{item.state}: {item.error}" for item in items}


def failure(items):
    (item,) = items
    assert (item.state, item.text, item.pages) == ("failed", "", ())
    return item.error
