import fcntl
import hashlib
import io
import json
import os
import shutil
import signal
import zipfile
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from jobs.intake.walk import MANIFEST_NAME, walk
from jobs.organize.originals import Inventory
from jobs.organize.sync import OrganizeOptions, organize
from jobs.organize.tree import SET_ASIDE, folder_names, member_paths
from jobs.organize.unpack import CannotUnpack, Unpacker
from jobs.store.tables import documents, jobs
from tests.support.site import EXAMPLES
from tests.support.waiting import until


def tree(folder):
    """Return the bytes of each file or link by path, except for the manifest and what is set aside."""
    files = {
        str(path.relative_to(folder)): path
        for path in folder.rglob("*")
        if path.is_file() and path.name != MANIFEST_NAME
    }
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(SET_ASIDE)}


def inventory(site, job):
    with site.database.read() as connection:
        return Inventory(connection, job, sync=True)


def mode(path):
    return path.lstat().st_mode & 0o777


def labelled(site, files, labels, label_of):
    """A job whose labels are set by the test."""
    folder = site.folder(files)
    site.submit(folder, "--labels", ",".join(labels))
    relabel(site, label_of)
    return folder


def relabel(site, label_of):
    with site.database.write() as connection:
        for path, names in label_of.items():
            answer = {"state": "succeeded", "label": names[0], "labels": names, "confidence": 0.9}
            assert connection.execute(update(documents).where(documents.c.path == path).values(answer)).rowcount


def night(site, folder, label_of, *options):
    """Another job on the folder. Each label is one letter."""
    job = site.submit(folder, "--labels", "x,y,z", *options)
    relabel(site, {path: list(labels) for path, labels in label_of.items()})
    return job


def synced(site, *options, job="last", code=0):
    """Each state but `present`, by target. A dry run must foresee it, and change nothing."""
    out = site.root / "out"
    before = {path: (path.lstat().st_ctime_ns, path.lstat().st_ino) for path in out.rglob("*")}
    foreseen = site.json("organize", job, out, "--sync", "--dry-run", *options, code=code)
    assert {path: (path.lstat().st_ctime_ns, path.lstat().st_ino) for path in out.rglob("*")} == before
    done = site.json("organize", job, out, "--sync", *options, code=code)
    assert done == foreseen
    return {one["target"]: one["state"] for one in done if one["state"] != "present"}


def zipped(*members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return data.getvalue()


def mail(subject, **attachments):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "ann@example.org"
    message.set_content(f"About {subject}.")
    for name, content in attachments.items():
        if isinstance(content, bytes):
            message.add_attachment(content, "application", "octet-stream", filename=name.replace("_", "."))
        else:
            message.add_attachment(content, filename=name.replace("_", "."))
    return message


def test_a_real_job_is_sorted_into_links_and_again_changes_nothing(site, smol):
    files = {f"in/{name}": (EXAMPLES / name).read_bytes() for name in ("cup-semi-final.txt", "coalition-talks.txt")}
    folder = site.folder(files | {"photo.xyz": b"?"})
    site.do(folder, "--labels", "sport,politics", "--model", smol)
    wanted = {f"{row['label']}/{path}": files[path] for path, row in site.rows().items() if row["label"]}
    listed = site("organize", "last", "sorted", "--dry-run").stdout.split()
    assert (sorted(listed), (site.root / "sorted").exists()) == (sorted(f"sorted/{path}" for path in wanted), False)
    assert site("organize", "last", "sorted").stderr == "Made 2 links in sorted.\nLeft out 1 file with no label.\n"
    assert tree(site.root / "sorted") == wanted
    assert all((site.root / "sorted" / path).is_symlink() for path in wanted)
    assert {one["state"] for one in site.json("organize", "last", "sorted")} == {"present"}
    assert tree(folder) == files | {"photo.xyz": b"?"}


def test_copies_keep_their_names_bytes_times_and_privacy(site):
    odd = os.fsdecode(b"caf\xe9.txt")
    label_of = {"a.txt": ["x", "y"], "caf\\xe9.txt": ["x"], "깊은/a.txt": ["x"]}
    folder = labelled(site, {"a.txt": "One.", odd: "Two.", "깊은/a.txt": "Three."}, "xy", label_of)
    (folder / "a.txt").chmod(0o600)
    site("organize", "last", "out", "--copy")
    assert tree(site.root / "out") == {
        "x/a.txt": b"One.",
        "y/a.txt": b"One.",
        f"x/{odd}": b"Two.",
        "x/깊은/a.txt": b"Three.",
    }
    assert (site.root / "out").stat().st_mode & 0o077 == 0
    made, original = (site.root / "out/y/a.txt").lstat(), (folder / "a.txt").stat()
    assert (made.st_mode, made.st_mtime_ns) == (original.st_mode, original.st_mtime_ns)
    assert {one["state"] for one in site.json("organize", "last", "out", "--copy")} == {"present"}


def test_no_label_or_link_leads_outside(site):
    labels = ["..", "../../up", "/etc/x", "planted", "a\\..\\b"]
    files = {f"{number}.txt": f"Text {number}." for number in range(5)} | {"sub/5.txt": "Text 5."}
    labelled(site, files, labels, {path: [label] for path, label in zip(files, [*labels, ".."], strict=True)})
    inside, outside = site.root / "deep/er/out", site.root / "outside"
    (inside / "__").mkdir(parents=True)
    outside.mkdir()
    (inside / "planted").symlink_to(outside)
    (inside / "__/sub").symlink_to(outside)
    foreseen = site.json("organize", "last", inside, "--copy", "--dry-run", code=1)
    placed = site.json("organize", "last", inside, "--copy", code=1)
    assert placed == foreseen
    assert [one["path"] for one in placed if one["state"] == "failed"] == ["3.txt", "sub/5.txt"]
    assert (tree(outside), len(tree(inside)), len(tree(site.root / "deep"))) == ({}, 4, 4)


def test_nothing_is_replaced_and_what_is_left_out_is_told(site):
    with zipfile.ZipFile(site.folder(1) / "box.zip", "w") as archive:
        archive.writestr("in.txt", "Packed.")
    files = {name: f"The text of {name}." for name in ("taken.txt", "dangling.txt", "gone.txt", "edited.txt")}
    folder = labelled(site, files, "xy", {path: ["x"] for path in (*files, "box.zip/in.txt")})
    (folder / "gone.txt").unlink()
    (folder / "edited.txt").write_text("Since changed.")
    out = site.folder({"x/taken.txt": "Mine."}, "out")
    (out / "x/dangling.txt").symlink_to(site.root / "elsewhere")
    done = site("organize", "last", out, "--copy", "--json", code=1)
    states = {one["path"]: one["state"] for one in json.loads(done.stdout)}
    assert states == dict.fromkeys(files, "failed") | {"edited.txt": "new", "box.zip/in.txt": "packed"}
    assert tree(out) == {"x/taken.txt": b"Mine.", "x/edited.txt": b"Since changed."}
    assert not (site.root / "elsewhere").exists()
    assert all(words in done.stderr for words in ("inside archives", "changed after", "no longer", "Another file"))


def test_a_copy_that_is_stopped_leaves_no_half(site):
    folder = labelled(site, {"big.txt": "Small as yet."}, "xy", {"big.txt": ["x"]})
    os.truncate(folder / "big.txt", 20 * 10**9)  # sparse
    process = site.start("organize", "last", "out", "--copy")
    until(lambda: any(draft.stat().st_size for draft in site.root.glob("out/x/.*.draft")), "the copy")
    process.terminate()
    assert (process.wait(), list((site.root / "out/x").iterdir())) == (-signal.SIGTERM, [])


def test_what_cannot_be_sorted_is_refused(site):
    folder = site.folder(1)
    site.submit(folder)
    assert "no labels" in site.refusal("organize", "last", "out", code=1)
    assert "not a folder" in site.refusal("organize", "last", folder / "0000.txt/out", code=2)
    (site.root / "loop").symlink_to("loop")
    assert "not a folder" in site.refusal("organize", "last", "loop", "--dry-run", code=2)


@given(st.lists(st.text("aA./\\_ (2)한", min_size=1, max_size=6) | st.text(min_size=1, max_size=100), unique=True))
def test_each_label_has_a_plain_folder_of_its_own(labels):
    names = list(folder_names([*labels, "한" * 100, "한" * 99]).values())
    assert len({name.casefold() for name in names}) == len(names)
    assert all(0 < len(name.encode()) <= 255 and "/" not in name and not name.startswith(".") for name in names)


@given(st.lists(st.text("aA./\\_ (2)한\n", min_size=1, max_size=12) | st.text(min_size=1, max_size=300), unique=True))
def test_each_member_has_a_plain_path_of_its_own(members):
    paths = list(member_paths([*members, "한" * 200 + ".txt", "한" * 199 + ".txt"]).values())
    assert len({path.casefold() for path in paths}) == len(paths)
    assert all(0 < len(name.encode()) <= 255 and name[0] != "." for path in paths for name in path.split("/"))
    assert sum(path.startswith("한" * 70) and path.endswith(".txt") for path in paths) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--copy",)])
def test_a_sync_follows_the_folder_night_after_night(site, options):
    texts = {name: f"The text of {name}." for name in ("same.txt", "wrong.txt", "changed.txt", "old/gone.txt")}
    folder, out = site.folder(texts), site.root / "out"
    first = night(site, folder, dict.fromkeys(texts, "x") | {"old/gone.txt": "z"})
    assert set(synced(site, *options).values()) == {"new"}
    assert synced(site, *options) == {}
    shutil.rmtree(folder / "old")
    site.folder({"changed.txt": "Other words.", "new.txt": "New."})
    night(site, folder, {"changed.txt": "x", "new.txt": "xy", "wrong.txt": "y"}, "--new-only")
    listed = site("organize", first, "out", "--sync", "--dry-run", *options)
    assert "move     out/x/wrong.txt -> out/y/wrong.txt\n" in listed.stdout
    assert listed.stderr.startswith(f"Would make 2, move 1, refresh {len(options)} and remove 1 in out, beside ")
    wanted = {"y/wrong.txt": "moved", "z/old/gone.txt": "removed", "x/new.txt": "new", "y/new.txt": "new"}
    assert synced(site, *options, job=first) == wanted | ({"x/changed.txt": "refreshed"} if options else {})
    paths = ["x/same.txt", "x/changed.txt", "x/new.txt", "y/new.txt", "y/wrong.txt"]
    assert tree(out) == {path: (folder / path[2:]).read_bytes() for path in paths}
    assert sorted(path.name for path in out.iterdir()) == (
        [MANIFEST_NAME, SET_ASIDE, "x", "y"] if options else [MANIFEST_NAME, "x", "y"]
    )
    relabel(site, {"new.txt": ["y"]})
    (out / "x/same.txt").unlink()
    assert synced(site, *options) == {"x/new.txt": "removed", "x/same.txt": "new"}


@pytest.mark.slow
def test_a_sync_leaves_edited_copies_and_all_that_is_the_users(site):
    names = ("gone.txt", "changed.txt", "relabelled.txt", "touched.txt", "blocked.txt", "sub/a.txt", "theirs/b.txt")
    folder, out = site.folder({name: f"The text of {name}." for name in names}), site.root / "out"
    (out / "x/theirs").mkdir(parents=True)
    night(site, folder, dict.fromkeys(names, "x"))
    synced(site, "--copy")
    theirs = {"x/sub/notes.txt": b"Mine.", "y/blocked.txt": b"Mine too."}
    for name in names[:3]:  # in the way that is hardest to see
        copy, before = out / "x" / name, (out / "x" / name).stat()
        copy.write_bytes(theirs.setdefault(f"x/{name}", copy.read_bytes().upper()))
        os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    site.folder({path: theirs[path] for path in ("x/sub/notes.txt", "y/blocked.txt")}, "out")
    (out / "x/touched.txt").touch()
    for name in ("gone.txt", "touched.txt"):
        (folder / name).unlink()
    for name in ("sub", "theirs"):
        shutil.rmtree(folder / name)
    (folder / "changed.txt").write_text("Other words.")
    night(site, folder, {"changed.txt": "x", "relabelled.txt": "y", "blocked.txt": "y"})
    assert synced(site, "--copy", code=1) == {
        **{f"x/{name}": "edited" for name in names[:3]},
        **dict.fromkeys(["x/touched.txt", "x/sub/a.txt", "x/theirs/b.txt"], "removed"),
        "y/relabelled.txt": "new",
        "y/blocked.txt": "failed",
    }
    ours = {"y/relabelled.txt": b"The text of relabelled.txt.", "x/blocked.txt": b"The text of blocked.txt."}
    assert (tree(out), (out / "x/theirs").is_dir()) == (theirs | ours, True)


@pytest.mark.slow
def test_what_was_not_read_keeps_its_place_and_what_is_forgotten_does_not(site):
    files = {name: f"The text of {name}." for name in ("queued.txt", "excluded.txt", "secret.txt", "shut/a.txt")}
    boxes = {name: zipped(("in.txt", f"In {name}.")) for name in ("damaged.zip", "old.zip")}
    folder, out = site.folder(files | boxes), site.root / "out"
    os.utime(folder / "old.zip", (1e9, 1e9))
    night(site, folder, dict.fromkeys([*files, "damaged.zip/in.txt", "old.zip/in.txt"], "x"))
    synced(site, "--copy", "--unpack")
    before = tree(out)
    folder.rename(site.root / "unmounted")
    assert (synced(site, "--copy", "--unpack"), tree(out)) == ({}, before)
    (site.root / "unmounted").rename(folder)
    site.folder({"queued.txt": "Other words.", "damaged.zip": b"PK, and no more."})
    job = night(site, folder, {"secret.txt": "x"}, "--exclude", "excluded.txt", "--modified-since", "7d")
    with site.database.write() as connection:  # root can list any folder
        shut = {"path": "shut", "file": str(folder / "shut"), "state": "failed", "label": None, "text_digest": None}
        own = (documents.c.job_id == job, documents.c.path == "shut/a.txt")
        connection.execute(update(documents).where(*own).values(shut))
    site("forget", folder / "secret.txt")
    states = synced(site, "--copy", "--unpack")
    assert {target: state for target, state in states.items() if state != "kept"} == {"x/secret.txt": "removed"}
    assert tree(out).keys() == before.keys() - {"x/secret.txt"}


@pytest.mark.slow
def test_two_folders_share_a_destination(site):
    post = site.folder({"a.txt": "By post.", "both.txt": "Posted."}, "post")
    scans = site.folder({"b.txt": "Scanned.", "both.txt": "Not the same."}, "scans")
    night(site, post, {"a.txt": "x", "both.txt": "x"})
    synced(site)
    job = night(site, scans, {"b.txt": "x", "both.txt": "x"})
    assert synced(site, code=1) == {"x/b.txt": "new", "x/both.txt": "failed"}
    assert f"A file from {post} is" in site("organize", job, "out", "--sync", code=1).stderr
    (post / "both.txt").unlink()
    night(site, post, {"a.txt": "x"})
    assert (synced(site), synced(site, job=job)) == ({"x/both.txt": "removed"}, {"x/both.txt": "new"})
    assert tree(site.root / "out") == {"x/a.txt": b"By post.", "x/b.txt": b"Scanned.", "x/both.txt": b"Not the same."}


@pytest.mark.parametrize("options", [(), ("--copy",)])
def test_a_sync_moves_what_a_plain_organize_made_and_a_plain_organize_moves_nothing(site, options):
    odd = os.fsdecode(b"caf\xe9.txt")
    night(site, site.folder({odd: "One."}), {"caf\\xe9.txt": "x"})
    site("organize", "last", "out", *options)
    relabel(site, {"caf\\xe9.txt": ["y"]})
    site("organize", "last", "out", *options)
    assert tree(site.root / "out").keys() == {f"x/{odd}", f"y/{odd}"}
    relabel(site, {"caf\\xe9.txt": ["z"]})
    assert synced(site, *options) == {"z/caf\\xe9.txt": "moved", "y/caf\\xe9.txt": "removed"}
    assert tree(site.root / "out") == {f"z/{odd}": b"One."}


@pytest.mark.parametrize("label", ["x", "y"])
def test_a_file_that_was_filed_by_hand_is_never_adopted(site, label):
    folder, out = site.folder({"a.txt": "One.", "b.txt": "Two."}), site.root / "out"
    (out / label).mkdir(parents=True)
    filed = shutil.copy2(folder / "a.txt", out / label / "a.txt")
    night(site, folder, {"a.txt": "x"})
    synced(site)
    (folder / "a.txt").unlink()
    night(site, folder, {})
    synced(site)
    assert (tree(out), filed.is_symlink()) == ({f"{label}/a.txt": b"One."}, False)


def test_a_missing_row_costs_no_copy(site):
    folder = site.folder({"a.txt": "One.", "box.zip": zipped(("in.txt", "Two."))})
    job = night(site, folder, {"a.txt": "x", "box.zip/in.txt": "x"})
    synced(site, "--copy", "--unpack")
    site.folder({"b.txt": "Three.", "box.zip": zipped(("in.txt", "Two."), ("more.txt", "Four."))})
    later = night(site, folder, {})
    with site.database.write() as connection:
        connection.execute(update(documents).where(documents.c.job_id == later).values(job_id=job))
    assert synced(site, "--copy", "--unpack") == {"x/a.txt": "kept", "x/box.zip_files/in.txt": "kept"}


@pytest.mark.parametrize("options", [(), ("--copy",)])
def test_a_subfolder_that_is_empty_for_a_night_costs_no_copy(site, options):
    folder = site.folder({"a.txt": "One.", "share/deep/b.txt": "Two."})
    night(site, folder, {"share/deep/b.txt": "x"})
    synced(site, *options)
    (folder / "share/deep").rename(site.root / "unmounted")
    night(site, folder, {})
    assert set(synced(site, *options).values()) <= {"kept"}
    (site.root / "unmounted").rename(folder / "share/deep")
    assert tree(site.root / "out") == {"x/share/deep/b.txt": b"Two."}


def test_each_last_copy_is_set_aside_under_a_name_of_its_own(site):
    folder, out = site.folder({"a.txt": "First.", "b.txt": "Stays."}), site.root / "out"
    night(site, folder, {"a.txt": "x"})
    synced(site, "--copy")
    site.folder({"a.txt": "The second."})
    assert "Set aside the last copy of 1 file in out/_set-aside" in site("organize", 1, "out", "--sync").stderr
    (folder / "a.txt").unlink()
    night(site, folder, {})
    (placement,) = site.json("organize", "last", "out", "--sync")
    assert (placement["state"], placement["set_aside"]) == ("removed", "_set-aside/x/a (2).txt")
    assert tree(out / SET_ASIDE) == {"x/a.txt": b"First.", "x/a (2).txt": b"The second."}


def test_the_copy_of_a_renamed_file_is_no_last_copy(site):
    folder, out = labelled(site, {"a.txt": "One."}, "xyz", {"a.txt": ["x"]}), site.root / "out"
    synced(site, "--copy")
    (folder / "a.txt").rename(folder / "b.txt")
    night(site, folder, {"b.txt": "x"})
    assert synced(site, "--copy") == {"x/a.txt": "removed", "x/b.txt": "new"}
    assert not (out / SET_ASIDE).exists()


def test_a_file_that_an_older_manifest_adopted_is_set_aside(site):
    folder, out = site.folder({"b.txt": "Two."}), site.folder({"x/a.txt": "Mine."}, "out")
    entry = {"target": "x/a.txt", "source": str(folder), "file": str(folder / "a.txt"), "member": "", "path": "a.txt"}
    entry |= {"label": "x", "proof": hashlib.sha256(b"Mine.").hexdigest(), "original_stamp": "5:1:1", "own_stamp": ""}
    (out / MANIFEST_NAME).write_text(
        "".join(f"{json.dumps(line)}\n" for line in ({"manifest": 1}, {"synced": str(folder)}, entry))
    )
    night(site, folder, {})
    assert (synced(site), tree(out / SET_ASIDE)) == ({"x/a.txt": "removed"}, {"x/a.txt": b"Mine."})


def test_what_is_new_is_private_and_what_is_replaced_keeps_its_mode(site):
    folder, out = labelled(site, {"sub/a.txt": "One."}, "xy", {"sub/a.txt": ["x"]}), site.root / "out"
    out.mkdir()
    site("organize", "last", out, "--copy", umask=0o022)
    files = [out / "x/sub/a.txt", out / MANIFEST_NAME]
    assert [mode(path) for path in (out / "x", out / "x/sub", *files)] == [0o700, 0o700, 0o600, 0o600]
    for file in files:
        file.chmod(0o640)
    (folder / "sub/a.txt").write_text("Other words.")
    assert (synced(site), [mode(file) for file in files]) == ({"x/sub/a.txt": "refreshed"}, [0o640, 0o640])


@pytest.mark.slow
def test_links_become_copies_when_asked_and_copies_stay_copies(site):
    folder, placed = labelled(site, {"a.txt": "One."}, "xy", {"a.txt": ["x"]}), site.root / "out/x/a.txt"
    synced(site)
    assert (synced(site, "--copy"), placed.is_symlink()) == ({"x/a.txt": "refreshed"}, False)
    (folder / "a.txt").write_text("Two, and more.")
    assert (synced(site), placed.is_symlink(), placed.read_text()) == (
        {"x/a.txt": "refreshed"},
        False,
        "Two, and more.",
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("options", [(), ("--sync",)])
def test_members_are_unpacked_inside_the_destination_whatever_their_names(site, options):
    names = [
        "a.txt",
        "a.txt",
        "A.txt",
        "a.txt/b.txt",
        "/etc/c.txt",
        "d:\x07?.txt",
        "한" * 200 + ".txt",
        "e/../../../f.txt",
    ]
    box = zipped(*((name, f"Member {number}.") for number, name in enumerate(names)))
    letter = mail("rent", box_zip=box, bill_txt=b"A bill.", inner_eml=mail("loan", deed_txt=b"A deed."))
    site.submit(site.folder({"rent.eml": bytes(letter)}), "--labels", "x,y")
    rows = dict(site.sql("SELECT path, content FROM documents JOIN texts ON digest = text_digest"))
    relabel(site, {path: ["x"] for path in rows})
    out = site.root / "deep/er/out"
    assert "--unpack places them" in site("organize", "last", out, *options).stderr
    placed = {one["path"]: one for one in site.json("organize", "last", out, "--unpack", *options)}
    assert (placed.pop("rent.eml")["state"], placed.pop("rent.eml/inner.eml")["state"]) == ("present", "packed")
    assert placed["rent.eml/inner.eml/deed.txt"]["target"] == "x/rent.eml_files/inner.eml_files/deed.txt"
    assert {path: (out / one["target"]).read_text() for path, one in placed.items()} == {
        path: rows[path] for path in placed
    }
    assert len(tree(site.root / "deep")) == len(tree(out / "x")) == len(placed) + 1 >= len(names) + 2
    assert {one["state"] for one in site.json("organize", "last", out, "--unpack", *options)} == {"present", "packed"}


@pytest.mark.slow
def test_a_sync_follows_the_members_of_an_archive(site):
    before = [(name, f"In {name}.") for name in ("same.txt", "wrong.txt", "changed.txt", "gone.txt")]
    folder, out = site.folder({"box.zip": zipped(*before)}), site.root / "out"
    night(site, folder, {f"box.zip/{name}": "x" for name, _ in before})
    synced(site, "--unpack")
    site.folder({"box.zip": zipped(*before[:2], ("changed.txt", "Other words."))})
    unread = synced(site, "--unpack", code=1)
    assert unread == {"x/box.zip_files/changed.txt": "failed", "x/box.zip_files/gone.txt": "failed"}
    night(site, folder, {"box.zip/same.txt": "x", "box.zip/wrong.txt": "y", "box.zip/changed.txt": "x"})
    assert synced(site) == {"x/box.zip_files/gone.txt": "removed", "y/box.zip_files/wrong.txt": "moved"}
    assert synced(site, "--unpack") == {"x/box.zip_files/changed.txt": "refreshed"}
    assert sorted(tree(out).values()) == [b"In same.txt.", b"In wrong.txt.", b"Other words."]


def test_an_unpacker_goes_on_after_a_file_that_fails(tmp_path):
    (tmp_path / "good.zip").write_bytes(zipped(("a.txt", "One.")))
    (tmp_path / "bad.zip").write_bytes(b"PK, and no more.")
    with Unpacker() as unpacker:
        with pytest.raises(CannotUnpack, match="damaged"):
            list(unpacker.members(tmp_path / "bad.zip", ["a.txt"], []))
        assert [one.data for one in unpacker.members(tmp_path / "good.zip", ["a.txt", "b.txt"], [])] == [b"One."]
    with Unpacker(limit_seconds=0) as unpacker, pytest.raises(CannotUnpack, match="more than 0 seconds"):
        list(unpacker.members(tmp_path / "good.zip", ["a.txt"], []))


def sync_until_killed(wanted, out, copy, calls):
    """In a child that dies, with no tidying up, after that many changes to the disk. Returns whether it ended first."""

    def mortal(function):
        def call(*arguments, **options):
            nonlocal calls
            if (calls := calls - 1) < 0:
                os._exit(9)
            return function(*arguments, **options)

        return call

    if not (child := os.fork()):
        try:
            for name in ("mkdir", "rmdir", "rename", "replace", "symlink", "unlink", "fsync"):
                setattr(os, name, mortal(getattr(os, name)))
            list(organize(wanted, out, OrganizeOptions(copy, sync=True)))
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 0


@pytest.mark.slow
@pytest.mark.parametrize("copy", [False, True])
def test_a_sync_that_is_killed_at_any_point_loses_track_of_nothing(site, copy):
    folder = site.folder({name: f"The text of {name}." for name in ("a/wrong.txt", "changed.txt", "b/gone.txt")})
    job = night(site, folder, dict.fromkeys(["a/wrong.txt", "changed.txt", "b/gone.txt"], "x"))
    options = OrganizeOptions(copy, sync=True)
    list(organize(inventory(site, job), site.root / "first", options))
    old_texts = set(tree(site.root / "first").values()) if copy else set()
    shutil.rmtree(folder / "b")
    site.folder({"changed.txt": "Other words.", "a/wrong.txt": "Changed too.", "c/new.txt": "New."})
    label_of = {"a/wrong.txt": "y", "changed.txt": "x", "c/new.txt": "z"}
    job = night(site, folder, label_of)
    wanted = inventory(site, job)
    for calls in range(100):
        mended = shutil.copytree(site.root / "first", site.root / f"mended-{calls}", symlinks=True)
        has_ended = sync_until_killed(wanted, mended, copy, calls)
        assert not {item.state for item in organize(inventory(site, job), mended, options)} & {"failed", "edited"}
        assert tree(mended) == {f"{label}/{path}": (folder / path).read_bytes() for path, label in label_of.items()}
        records = map(json.loads, (mended / MANIFEST_NAME).read_text().splitlines())
        assert {record["target"] for record in records if "target" in record} == tree(mended).keys()
        assert set(tree(mended / SET_ASIDE).values()) == old_texts
        if has_ended:
            break
    assert 8 < calls < 99


@pytest.mark.slow
def test_a_sync_reaches_nothing_outside_by_a_link_or_by_its_manifest(site):
    folder, out = labelled(site, {"a.txt": "One.", "b.txt": "Two."}, "xy", {"a.txt": ["x"]}), site.root / "out"
    synced(site, "--copy")
    outside = (out / "x").rename(site.root / "outside")
    (out / "x").symlink_to(outside)
    entry = json.loads((out / MANIFEST_NAME).read_text().splitlines()[-1])
    planted = [entry | {"target": target, "file": "/gone"} for target in ("../outside/a.txt", str(outside / "a.txt"))]
    with (out / MANIFEST_NAME).open("a") as manifest:
        manifest.write("\n".join([*map(json.dumps, [*planted, {"folder": ".."}, [], {"draft": 1}]), '{"cut sho']))
    relabel(site, {"a.txt": ["y"]})
    assert synced(site, "--copy") == {"y/a.txt": "new"}
    assert (tree(outside), len(tree(folder)), (out / "x").is_symlink()) == ({"a.txt": b"One."}, 2, True)


@pytest.mark.slow
def test_a_sync_that_could_do_harm_is_refused(site):
    labelled(site, {"a.txt": "One."}, "xy", {"a.txt": ["x"]})
    out = site.folder({MANIFEST_NAME: "Something else."}, "out")
    assert "damaged" in site.refusal("organize", "last", out, "--sync", code=1)
    (out / MANIFEST_NAME).unlink()
    lock = os.open(out, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "Another organize" in site.refusal("organize", "last", out, "--sync", code=1)
    os.close(lock)
    with site.database.write() as connection:
        connection.execute(update(jobs).values(kind="sample"))
    assert "only a sample" in site.refusal("organize", 1, out, "--sync", code=1)
    assert not list(out.iterdir())


def test_a_later_submit_skips_a_destination_inside_the_folder(site):
    folder = labelled(site, {"a.txt": "A letter"}, ["x", "y"], {"a.txt": ["x"]})
    site("organize", "last", folder / "sorted", "--copy")
    site.submit(folder, "--labels", "x,y")
    rows = site.rows()
    assert (sorted(rows), rows["sorted"]["state"]) == (["a.txt", "sorted"], "skipped")
    assert "x/a.txt" in [entry.path for entry in walk([folder / "sorted"])]
