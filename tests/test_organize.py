import json
import os
import zipfile

from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from jobs.actions.organize import folder_names
from jobs.store.tables import documents
from tests.site import EXAMPLES
from tests.waiting import until


def tree(folder):
    """Each file's or link's bytes, by path."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def labelled(site, files, labels, label_of):
    """A job whose labels are set by the test."""
    folder = site.folder(files)
    site.submit(folder, "--labels", ",".join(labels))
    with site.database.write() as connection:
        for path, names in label_of.items():
            answer = {"state": "succeeded", "label": names[0], "labels": names, "confidence": 0.9}
            assert connection.execute(update(documents).where(documents.c.path == path).values(answer)).rowcount
    return folder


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
    assert (process.wait(), list((site.root / "out/x").iterdir())) == (143, [])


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
