import pytest

from expunge import InputError
from expunge.checkpoints.opening import open_checkpoint
from expunge.runs.run import Job, open_run
from expunge.settings.layers import Choices, change
from expunge.training.cache import Cache, Stage


def opened(out, changes=None, inputs=(), effort="standard"):
    return open_run(out, Job({}, open_checkpoint("demo"), Choices(None, changes, effort), ["ca", "attack"], inputs))


def enter(*given, **named):
    with opened(*given, **named) as run:
        return run


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    for name in ("notes.txt", "run.json"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match="holds other files"):
            enter(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine", "run.json": "mine"}


def test_only_the_same_run_resumes(tmp_path):
    enter(tmp_path, {"ca": {"steps": 1}})
    assert enter(tmp_path, {"ca": {"steps": 1}}).folder == tmp_path
    for changes, message in (({"ca": {"steps": 2}}, "steps is 1, not 2"), ({}, "steps is 1, not 60")):
        with pytest.raises(InputError, match=message):
            enter(tmp_path, changes)
    with pytest.raises(InputError, match="its effort is 'standard', not 'quick'"):
        enter(tmp_path, {"ca": {"steps": 1}}, effort="quick")


def test_a_run_reopens_with_its_stored_settings_after_a_default_has_changed(tmp_path, monkeypatch):
    first = enter(tmp_path / "old").settings
    newer = change(first, {"attack": {"steps": 2000}, "duo": {"rank": 7}})
    monkeypatch.setattr("expunge.runs.run.defaults", lambda *_: newer)
    assert enter(tmp_path / "old").settings == first != enter(tmp_path / "new").settings


def test_a_rerun_leaves_the_users_own_files(tmp_path):
    (tmp_path / ".lock").write_text("mine")
    enter(tmp_path)
    (tmp_path / "work/0").mkdir(parents=True)
    for name in ("work/notes.txt", "work/0/weights.pt"):
        (tmp_path / name).write_text("mine")
    with opened(tmp_path):
        Cache(tmp_path / "work/0", 0, "cpu").save(Stage("stage"), 1)
    left = {file.name: file.read_text() for file in tmp_path.rglob("*") if file.is_file() and file.name != "run.json"}
    assert left == {".lock": "mine", "notes.txt": "mine", "weights.pt": "mine"}


def test_the_output_never_overlaps_an_input(tmp_path):
    for out in (tmp_path / "model", tmp_path / "model/out", tmp_path):
        with pytest.raises(InputError, match="overlaps"):
            enter(out, inputs=[tmp_path / "model"])


def test_a_second_run_is_kept_out_and_leaves_the_lock_in_place(tmp_path):
    with opened(tmp_path):
        for _ in range(2):
            with pytest.raises(InputError, match="another run is using"):
                enter(tmp_path)


def test_work_survives_an_interruption_but_not_success(tmp_path):
    def interrupted():
        with opened(tmp_path) as run:
            Cache(run.folder / "work/0", 0, "cpu").save(Stage("stage"), 1)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (tmp_path / "work").exists()
    enter(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]
