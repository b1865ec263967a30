import pytest

from expunge import InputError
from expunge.jobs.run_folder import run_folder


def enter(out, identity=None, inputs=()):
    with run_folder(out, identity or {}, inputs) as folder:
        return folder


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    for name in ("notes.txt", "run.json"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match="holds other files"):
            enter(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine", "run.json": "mine"}


def test_only_the_same_run_resumes(tmp_path):
    enter(tmp_path, {"settings": {"steps": 1}})
    assert enter(tmp_path, {"settings": {"steps": 1}}) == tmp_path
    with pytest.raises(InputError, match=r"settings\.steps is 1, not 2"):
        enter(tmp_path, {"settings": {"steps": 2}})


def test_the_output_never_overlaps_an_input(tmp_path):
    for out in (tmp_path / "model", tmp_path / "model/out", tmp_path):
        with pytest.raises(InputError, match="overlaps"):
            enter(out, inputs=[tmp_path / "model"])


def test_a_second_run_is_kept_out_and_leaves_the_lock_in_place(tmp_path):
    with run_folder(tmp_path, {}, []):
        for _ in range(2):
            with pytest.raises(InputError, match="another run is using"):
                enter(tmp_path)


def test_work_survives_an_interruption_but_not_success(tmp_path):
    def interrupted():
        with run_folder(tmp_path, {}, []) as folder:
            (folder / "work").mkdir()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (tmp_path / "work").exists()
    enter(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]
