import pytest

from envbuilder.errors import InputError
from envbuilder.results.report_directory import require_own_files, write_own_files
from tests.support.store import read_tree

OLD_FILES = {"table.md": "old\n", "results.csv": "old\r\n"}
NEW_FILES = dict.fromkeys(OLD_FILES, "new\n")


@pytest.mark.parametrize("state", ["unchanged", "CRLF", "marker without checksums"])
def test_own_files_are_replaced_and_others_stay(tmp_path, state):
    write_own_files(tmp_path, OLD_FILES)
    (tmp_path / "paper.tex").write_text("mine")
    if state == "CRLF":
        (tmp_path / "table.md").write_bytes(b"old\r\n")
    elif state == "marker without checksums":
        (tmp_path / ".envbuilder").write_text("envbuilder writes table.md, results.csv and its logs here.\n")
    require_own_files(tmp_path, NEW_FILES)
    write_own_files(tmp_path, NEW_FILES)
    assert [(tmp_path / name).read_text() for name in (*NEW_FILES, "paper.tex")] == ["new\n", "new\n", "mine"]


@pytest.mark.parametrize("name", ["table.md", ".envbuilder"])
@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("state", ["new", "claimed", "written"])
def test_a_file_of_the_users_is_refused(tmp_path, name, is_link, state):
    if state != "new":
        (require_own_files if state == "claimed" else write_own_files)(tmp_path, OLD_FILES)
    (tmp_path / name).unlink(missing_ok=True)
    (tmp_path / name).symlink_to("missing") if is_link else (tmp_path / name).write_text("mine")
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match=f"{name} is not envbuilder's"):
        write_own_files(tmp_path, NEW_FILES)
    assert read_tree(tmp_path) == before
