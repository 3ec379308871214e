"""A save that fails leaves the old file whole, and one that works changes only its content."""

import os
import signal
import stat
import subprocess
import sys

import pytest
from saved_models import contents, fitted

import cgboost

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")

# The limit on a file's size stops the write part of the way, as a full disk does.
STOPPED_SAVE = """
import resource, signal, sys, cgboost
model = cgboost.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.set_params(n_jobs=3).save(sys.argv[1])
"""


@pytest.fixture
def model():
    return fitted("regressor")[0]


@posix
@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("name", ["model.json", "model.cgb"])
def test_full_disk_or_kill_leaves_the_old_file(model, tmp_path, name, is_killed):
    path = tmp_path / name
    model.save(path)
    before = path.read_bytes()
    command = [
        sys.executable,
        "-B",
        "-c",
        STOPPED_SAVE,
        path,
        "SIG_DFL" if is_killed else "SIG_IGN",
    ]
    run = subprocess.run(command, capture_output=True, text=True)
    assert path.read_bytes() == before
    if is_killed:
        assert run.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in run.stderr
        assert list(tmp_path.iterdir()) == [path]


@posix
def test_permissions_and_links_stay(model, tmp_path):
    target, link, plain = tmp_path / "v1.json", tmp_path / "latest.json", tmp_path / "plain"
    link.symlink_to(target.name)
    model.save(link)
    plain.touch()
    assert target.stat().st_mode == plain.stat().st_mode
    target.write_text("old")
    target.chmod(0o640)
    model.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert contents(cgboost.load(target)) == contents(model)


@posix
def test_pipe_is_neither_replaced_nor_read(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for action in model.save, cgboost.load:
        with pytest.raises(ValueError, match="not a regular file"):
            action(tmp_path / "pipe")


def test_missing_places_are_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no directory .*absent"):
        model.save(tmp_path / "absent" / "model.json")
    with pytest.raises(FileNotFoundError, match="absent"):
        cgboost.load(tmp_path / "absent")


def test_model_that_would_not_load_is_not_saved(model, tmp_path):
    model.save(tmp_path / "model.json")
    twin = cgboost.load(tmp_path / "model.json").set_params(n_jobs="many")
    with pytest.raises(ValueError, match=r"cannot save.*n_jobs"):
        twin.save(tmp_path / "model.json")
    assert cgboost.load(tmp_path / "model.json").n_jobs is None
