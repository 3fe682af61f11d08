"""Writes tree.tar, a tree of small files, and tree.sha256, their checksums.

The bytes depend on the count alone: no clock, no random generator.
"""

import hashlib
import io
import sys
import tarfile
from pathlib import Path

FILES_PER_FOLDER = 25
FOLDERS_PER_PACKAGE = 10
# 2020-01-01. GNU tar warns of a time of zero.
MODIFIED = 1_577_836_800


def name_of(index: int) -> str:
    folder = index // FILES_PER_FOLDER
    package = folder // FOLDERS_PER_PACKAGE
    return f"tree/package{package:02}/module{folder:03}/file{index:04}.txt"


def content_of(name: str) -> bytes:
    """Between 128 bytes and 8 KiB of text, like the files of a source tree."""
    stream = hashlib.shake_128(name.encode())
    lines = 2 + stream.digest(1)[0] % 127
    return b"".join(b"%s %06d\n" % (stream.hexdigest(28).encode(), n) for n in range(lines))


def main(count: int) -> None:
    sums = []
    with tarfile.open("tree.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for index in range(count):
            member = tarfile.TarInfo(name_of(index))
            content = content_of(member.name)
            member.size = len(content)
            member.mtime = MODIFIED
            archive.addfile(member, io.BytesIO(content))
            sums.append(f"{hashlib.sha256(content).hexdigest()}  {member.name}\n")
    Path("tree.sha256").write_text("".join(sums), encoding="ascii")


if __name__ == "__main__":
    main(int(sys.argv[1]))
