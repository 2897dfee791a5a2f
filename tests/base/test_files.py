import os
import subprocess
import sys

import pytest

from glfuse.base.errors import InputError
from glfuse.base.files import decode_text, files_under, read_bytes, replacing, write_folder


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_file_is_written(exists, tmp_path):
    (link := tmp_path / "link").symlink_to("real")
    if exists:
        (tmp_path / "real").write_bytes(b"old")
    with replacing(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


def test_a_pipe_stays_and_gets_only_what_is_complete(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    def write_half():
        with replacing(pipe) as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    write_folder(tmp_path, {"pipe": b"whole"})
    assert os.read(reader, 100) == b"whole"
    assert pipe.is_fifo()
    os.close(reader)


def test_a_log_behind_a_link_to_standard_output_keeps_its_lines(tmp_path):
    (log := tmp_path / "log").write_bytes(b"before\n")
    (tmp_path / "out").symlink_to("/proc/self/fd/1")
    code = (
        "import pathlib as p, glfuse.base.files as f; print(1);"
        "f.write_folder(p.Path(), {'out': b'after'}); print(2)"
    )
    with log.open("r+b") as stream:
        stream.seek(0, os.SEEK_END)
        subprocess.run([sys.executable, "-c", code], stdout=stream, cwd=tmp_path, check=True)
    assert log.read_bytes() == b"before\n1\nafter2\n"


def test_any_git_lfs_pointer_is_named_as_one(tmp_path):
    (path := tmp_path / "values.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"values\.npz is a Git LFS pointer.*git lfs pull"):
        read_bytes(path)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_draft_has_it_too(mode, tmp_path):
    (path := tmp_path / "model").touch()
    path.chmod(mode)
    with replacing(path) as stream:
        assert os.fstat(stream.fileno()).st_mode & 0o777 == mode
        stream.write(b"new")
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (mode, b"new")


def test_a_folder_is_listed_through_links_but_not_in_circles_or_in_an_environment(tmp_path):
    for name in ("in/.hidden/a", "in/env/pyvenv.cfg", "in/env/lib/b", "out/c"):
        write_folder((tmp_path / name).parent, {name.rpartition("/")[2]: b""})
    (tmp_path / "in/link").symlink_to(tmp_path / "out")
    (tmp_path / "out/back").symlink_to(tmp_path / "in")
    assert files_under(tmp_path / "in") == [tmp_path / "in/.hidden/a", tmp_path / "in/link/c"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("comment", ["", "# é", "# Größe, “half” ½ €"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_text_reads_as_editors_save_it(encoding, comment, end):
    text = f'[tool.glfuse]\nmodels = ["models"]\n{comment}\n'
    assert decode_text(text.replace("\n", end).encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["康垒薄蛊", "Привет", "🙂", "한국어", "±µ→", "Ã©"])
def test_a_rare_word_does_not_change_the_encoding(word, encoding):
    text = f'format = 1\n[[nodes]]\nlabel = "{word}"\n'
    assert decode_text(text.encode(encoding)) == text
