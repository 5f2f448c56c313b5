"""Handing files in: the check before an upload over real HTTP, and the page in Chromium."""

import base64
import json
import re
import shlex
import subprocess
from contextlib import closing

import httpx2 as httpx
import pytest
from playwright.sync_api import expect

from jobs.intake.ocr_languages import english_name
from jobs.task import Task
from jobs.web.hand_in_form import form_of, options_of
from jobs.web.submitting import MOST_FILES
from tests.support import browsing, sample_files
from tests.support.browsing import serve, visit
from tests.support.nights import PICTURE, SCRIPT
from tests.support.site import Site

TOKEN = "0123456789abcdef"
NOTE = [{"name": "a.txt", "size": 10}]
PAIR = [{"name": "lease"}, {"name": "loan"}]
PHONE = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
PASTE = """(box, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""
RICH = {
    "labels": {"lease, rent": "Of land: or houses", "계약": PICTURE, SCRIPT: ""},
    "multi_label": True,
    "min_confidence": 0.85,
    "sentences": 3,
    "summary_style": "checked",
    "instructions": "Deadlines",
    "date_order": "dmy",
    "fields": [
        {"name": "due", "type": "date", "description": "When to pay", "labels": ["lease, rent", "계약"]},
        {"name": "parties", "type": "text", "many": True},
        {"name": "risk", "type": ["low, or none", "high"]},
    ],
}


@pytest.fixture(scope="module")
def browser():
    yield from browsing.launch("chromium")


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny, tiny_model_dir):
    with closing(Site(tmp_path_factory.mktemp("served"), model=tiny["qwen3moe"], model_dir=tiny_model_dir)) as site:
        with httpx.Client(base_url=serve(site, "--api"), trust_env=False, timeout=300) as web:
            yield site, web
        assert "Traceback" not in site.server.output.read_text()


def check(web, files=NOTE, **form):
    return web.post("hand-in/check", json={"files": files, "form": form}).json()


def job_of(page, web):
    expect(page).to_have_url(re.compile(r"/jobs/\d+"))
    job = web.get(f"api/jobs/{re.search(r'/jobs/([0-9]+)', page.url)[1]}").json()
    return job, {row["path"]: row["state"] for row in web.get(f"api/jobs/{job['id']}/results?limit=1000").json()}


def choose(page, button, paths):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(paths)


def type_across(keyboard, text):
    for place, part in enumerate(text.split("\t")):
        if place:
            keyboard.press("Tab")
        keyboard.type(part)


def drop(page, *paths):
    session, data = page.context.new_cdp_session(page), {"items": [], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 100, "y": 100, "data": data | {"files": list(map(str, paths))}}
        session.send("Input.dispatchDragEvent", event)


@pytest.mark.parametrize("options", [RICH, {}, {"language": "ko"}, {"fields": ["total:money"], "ocr_language": "kor"}])
def test_the_form_of_an_earlier_job_asks_the_same(options):
    task = Task.parse(options)
    again, errors = options_of(form_of(task))
    assert (Task.parse(again), errors) == (task, [])


def test_a_language_of_scans_has_its_english_name():
    assert list(map(english_name, ["kor", "deu", "kor_vert", "equ"])) == ["Korean", "German", "Korean (vert)", "equ"]


@pytest.mark.parametrize(
    ("form", "box", "words"),
    [
        ({}, "summarize", "Nothing is asked"),
        ({"labels": [{}, {"name": "lease"}]}, "labels", "at least two"),
        ({"labels": [*PAIR, {"name": "lease"}]}, "labels", "duplicate"),
        ({"labels": [*PAIR, {}, {"description": "Rent"}]}, "labels.3", "has no label"),
        ({"labels": [*PAIR, {"name": "a\0"}]}, "labels.2", "invisible"),
        ({"labels": PAIR, "min_confidence": "very"}, "min_confidence", "“Mark for review when less sure than” must"),
        ({"fields": [{"description": "Rent"}]}, "fields.0", "A field needs a name."),
        ({"fields": [{"name": "a"}, {"name": "A"}]}, "fields", "duplicate"),
        ({"fields": [{"name": "a", "type": "choices", "choices": "low"}]}, "fields.0", "choices"),
        ({"fields": [{"name": "a", "labels": "loan"}]}, "fields.0", "needs “Labels”."),
        ({"fields": [{"name": "a", "labels": "deed"}], "labels": PAIR}, "fields.0", "'deed'"),
        ({"language": "Korean", "summary_style": "quoted"}, "language", "“Language of the summary”"),
        ({"summarize": True, "instructions": "x" * 3000}, "instructions", "characters long"),
        ({"summarize": True, "rows": " "}, "rows", "heading"),
        ({"summarize": True, "ocr_language": "xyz"}, "", "whoever runs it"),
    ],
)
def test_a_bad_box_is_named_before_any_upload_and_in_plain_words(served, form, box, words):
    [error] = check(served[1], **form)["errors"]
    assert (error["box"], words in error["message"]) == (box, True), error
    assert not re.search(r"--|`|[a-z]_[a-z]", error["message"])


def test_files_are_judged_by_name_and_size_before_they_are_sent(served):
    def judged(*files):
        return check(served[1], [{"name": name, "size": size} for name, size in files], summarize=True)

    names = [".box/a.pdf", ".box/film.mp4", ".box/~$a.docx", ".box/#recycle/b.pdf", ".box/.git/c.txt"]
    checked = judged(*zip(names, [2_500_000, *[10**9] * 4], strict=True))
    assert (checked["errors"], checked["unread"]) == ([], [1, 2, 3, 4])
    assert checked["about_files"].startswith("1 file to read, 2.5 MB. Left out")
    for files, words in (
        ([], "Choose some"),
        ([("film.mp4", 1), ("", 0)], "None of these"),
        ([("a.pdf", 3 * 10**8)], "That is 300 MB"),
        ([(f"{'계약' * 30}.pdf", 1)] * (MOST_FILES + 1), "more than the 10,000"),
    ):
        [error] = judged(*files)["errors"]
        assert (error["box"], words in error["message"]) == ("files", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp949"])
def test_a_column_is_checked_in_the_first_bytes_of_a_table(served, encoding):
    table = {"name": "t.csv", "size": 10**8}
    assert check(served[1], [table], summarize=True, rows="본문")["heads_wanted"] == [0]
    head = ("번호,본문\n" + '1,"예산이 늘었다.\n회의는 내일 열린다."\n' * 50).encode(encoding)[:-9]
    files = [table | {"head": base64.b64encode(head).decode()}]
    assert check(served[1], files, summarize=True, rows="본문")["errors"] == []
    [error] = check(served[1], files, summarize=True, rows="본문", id_column="key")["errors"]
    assert (error["box"], "Its columns are '번호', '본문'" in error["message"]) == ("id_column", True)


def test_a_missing_model_is_told_before_the_upload(site):
    del site.settings["model"]
    with httpx.Client(base_url=serve(site, "--api"), trust_env=False, timeout=60) as web:
        [error] = check(web, summarize=True)["errors"]
    assert "no fault of yours" in error["message"] and "nightmill models pull" in error["cause"]


@pytest.mark.slow
def test_handing_in_is_guarded_as_corrections_are(site):
    draft = {"files": NOTE}
    with httpx.Client(base_url=serve(site, "--edit"), trust_env=False, timeout=60) as web:
        assert (web.get("hand-in").status_code, web.post("hand-in/check", json=draft).status_code) == (404, 405)
        assert "/hand-in" not in web.get("").text
    with httpx.Client(base_url=serve(site, "--api", "--token", TOKEN), trust_env=False, timeout=60) as web:
        assert web.get("hand-in").status_code == web.post("hand-in/check", json=draft).status_code == 401
        web.auth = ("", TOKEN)
        assert "default-src &#39;none&#39;" in web.get("hand-in").text
        assert web.get("hand-in?like=99").status_code == 404
        for headers, code in (
            ({"Sec-Fetch-Site": "cross-site"}, 403),
            ({"Origin": "null"}, 403),
            ({"Content-Type": "text/plain"}, 415),
            ({}, 200),
        ):
            assert web.post("hand-in/check", json=draft, headers=headers).status_code == code


def test_a_folder_is_handed_in_by_mouse_and_a_real_worker_answers_it(site, browser):
    files = {"계약/임대차 계약서.txt": "보증금은 500만 원이다.", "a.pdf": sample_files.pdf(["The rent is EUR 900."])}
    folder = site.folder(files | {"film.mp4": b"la" * 1000, "~$a.docx": b"lock"}, "받은 문서")
    address = serve(site, "--api", "--token", TOKEN)
    with visit(browser, address, http_credentials={"username": "", "password": TOKEN}) as page:
        page.get_by_role("link", name="Hand in files").click()
        expect(page.locator("main .notice").last).to_contain_text("not reading files")
        choose(page, "Choose a folder", folder)
        expect(page.locator("#about-files")).to_contain_text("2 files to read")
        for box, label in zip(page.get_by_label("Label", exact=True).all(), ("lease", "기타"), strict=True):
            box.fill(label)
        page.get_by_label("Field", exact=True).fill("rent")
        page.get_by_label("Kind of answer").select_option("A sum of money")
        page.click("#send")
        expect(page.locator("#outcome")).to_contain_text("No worker is running")
        site.start("worker", "--until-idle").wait()
        expect(page.locator("#outcome h1")).to_contain_text("finished")
        expect(page.locator("#rows .label")).to_have_count(2)
    rows = site.check_books()
    states = dict.fromkeys(files, "succeeded") | dict.fromkeys(("film.mp4", "~$a.docx"), "skipped")
    assert {path.removeprefix("받은 문서/"): row["state"] for path, row in rows.items()} == states
    assert rows["받은 문서/a.pdf"]["summary"] and "rent" in rows["받은 문서/a.pdf"]["fields"]


def test_by_keyboard_on_a_phone_errors_stand_by_their_boxes_and_lose_nothing(served, browser):
    site, web = served
    note = site.folder({(name := f'{"x" * 200} "a"; b=c.txt'): "The pump runs."}, "keyboard")
    with visit(browser, f"{web.base_url}hand-in", **PHONE) as page:
        uploads, keys = [], page.keyboard
        page.on("request", lambda request: "/api/jobs?" in request.url and uploads.append(request))
        with page.expect_file_chooser() as chooser:
            page.focus("#choose-files")
            keys.press("Enter")
        chooser.value.set_files(list(note.iterdir()))
        page.locator("#labels input").first.focus()
        type_across(keys, "lease\tOf land\nloan\n\tNameless")
        page.locator("#fields input").first.focus()
        type_across(keys, "risk\tOne\t\t\tlow")
        page.press("#send", "Enter")
        expect(page.locator("#labels li").nth(2)).to_contain_text("'Nameless' has no label")
        expect(page.locator("#fields li")).to_contain_text("choices, not 1")
        expect(page.locator("#labels [aria-invalid]")).to_be_focused()
        assert not uploads and page.evaluate("document.documentElement.scrollWidth") <= 360
        keys.type("other")
        expect(page.locator("#labels [aria-invalid]")).to_have_count(0)
        page.get_by_label("The choices").fill("low, high")
        page.press("#send", "Enter")
        job, states = job_of(page, web)
    assert (job["labels"], job["options"]["descriptions"]) == (["lease", "loan", "other"], ["Of land", "", "Nameless"])
    assert (job["options"]["fields"][0]["type"], states) == (["low", "high"], {name: "queued"})


def test_a_dropped_folder_is_asked_what_an_earlier_job_asked(served, browser):
    site, web = served
    earlier = check(web, **form_of(Task.parse(RICH)).model_dump())["options"]
    first = web.post("api/jobs", files={"files": ("a.txt", b"Text"), "options": (None, json.dumps(earlier))}).json()
    files = {f"상자 {number % 2}/{number}.txt": f"Note {number}" for number in range(250)}
    with visit(browser, f"{web.base_url}hand-in") as page:
        drop(page, site.folder(files, "dropped"), site.folder({"loose.txt": "Loose"}, "beside") / "loose.txt")
        expect(page.locator("#about-files")).to_contain_text("251 files to read")
        page.get_by_role("button", name="Remove loose.txt").click()
        page.locator("#labels input").first.fill("mine")
        page.click("#copy-job")
        expect(page.locator("#labels input").nth(3)).to_have_value(PICTURE)
        page.click("#put-back")
        page.locator("#fields input").first.evaluate(PASTE, "sender\tWho wrote it\r\nsubject\r\n")
        expect(page.locator("#fields [data-part=description]").first).to_have_value("Who wrote it")
        expect(page.locator("#fields li")).to_have_count(2)
        expect(page.locator("#labels input").first).to_have_value("mine")
        page.click("#copy-job")
        page.click("#send")
        job, states = job_of(page, web)
        page.goto(f"{web.base_url}hand-in?like={first['id']}")
        expect(page.locator("#fields li")).to_have_count(3)
    assert states.keys() == {f"dropped/{path}" for path in files}
    assert Task.of(sentences=job["sentences"], labels=job["labels"], **job["options"]).questions == (
        Task.parse(RICH).questions
    )


def test_a_table_is_handed_in_by_rows_after_every_kind_of_failure(served, browser):
    site, web = served
    table = site.folder({"t.csv": "key,body,same\nk1,One,s\nk2,Two,s\n"}, "table") / "t.csv"
    with visit(browser, f"{web.base_url}hand-in", expected_errors="status of 422|ERR_FAILED") as page:
        choose(page, "Choose files", table)
        page.check("#by-rows")
        page.fill("[name=rows]", "text")
        page.click("#send")
        expect(page.locator("[data-error=rows]")).to_contain_text("Its columns are 'key', 'body', 'same'.")
        page.fill("[name=rows]", "body")
        page.fill("[name=id_column]", "same")
        page.click("#send")
        expect(page.locator("[data-error=id_column]")).to_contain_text("leave out “Column that names each row”")
        page.fill("[name=id_column]", "key")

        page.route("**/api/jobs?*", lambda route: route.abort(), times=1)
        page.click("#send")
        expect(page.locator("#sending .error")).to_contain_text("none was handed in")
        held = []
        page.route("**/api/jobs?*", lambda route: held.append(route), times=1)
        page.click("#send")
        expect(page.locator("#stage")).to_contain_text("Sending the files")
        expect(page.locator("#sent")).to_be_visible()
        page.click("#stop")
        expect(page.locator("#stage")).to_contain_text("Stopped")
        page.unroute_all()
        page.click("#send")
        assert list(job_of(page, web)[1]) == ["t.csv/k1", "t.csv/k2"]


def test_the_api_page_has_examples_that_work(served, browser):
    site, web = served
    folder = site.folder({"lease.pdf": sample_files.pdf(["The rent is EUR 900."])}, "example")
    with visit(browser, f"{web.base_url}docs", permissions=["clipboard-read"]) as page:
        commands = page.locator(".example pre").all_inner_texts()
        page.locator(".example button").last.click()
        assert page.evaluate("navigator.clipboard.readText()").strip() == commands[-1]
    assert all(str(web.base_url) in command for command in commands)
    for command in reversed(commands):
        subprocess.run([*shlex.split(command), "--fail", "--silent", "--noproxy", "*"], cwd=folder, check=True)


def test_half_a_surrogate_pair_in_any_box_gets_an_error(served):
    _, web = served
    half = "a\ud800"
    boxes = ("summary_style", "language", "instructions", "min_confidence", "date_order", "ocr_language", "rows")
    forms = [{name: half} for name in boxes] + [{"rows": "text", "id_column": half}, {half: ""}]
    forms += [{"labels": [*PAIR, {"name": "memo", part: half}]} for part in ("name", "description")]
    forms += [{"fields": [{"name": "due", part: half}]} for part in ("name", "type", "description", "labels")]
    forms += [{"fields": [{"name": "risk", "type": "choices", "choices": f"low,{half}"}]}]
    drafts = [{"files": NOTE, "form": {"summarize": True, "labels": PAIR} | form} for form in forms]
    for draft in [*drafts, {"files": [{"name": f"{half}.mp4", "size": 1}]}]:
        answer = web.post("hand-in/check", content=json.dumps(draft), headers={"Content-Type": "application/json"})
        assert answer.status_code == 422 or (answer.is_success and answer.json()["errors"]), draft
