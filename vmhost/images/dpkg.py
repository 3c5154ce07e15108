"""Writes dpkg's database for packages that were only unpacked, so that a guest can configure them."""

import email
import io
import tarfile
from pathlib import Path

from perdure.vmhost import programs

CONFIGURE = "ldconfig && DEBIAN_FRONTEND=noninteractive dpkg --configure --pending --force-confold"


async def record(tree: Path, configured: set[str]) -> None:
    """Mark the packages in `configured` as installed, and all others as awaiting CONFIGURE."""
    database = tree / "var/lib/dpkg"
    for folder in ("info", "updates", "triggers", "alternatives"):
        (database / folder).mkdir(parents=True, exist_ok=True)
    (database / "info/format").write_text("1\n")
    entries = []
    for deb in sorted(tree.glob("var/cache/apt/archives/*.deb")):
        members = await _control_files(deb)
        control = members.pop("control").decode().strip()
        fields = email.message_from_string(control)
        name = fields["Package"]
        stem = f"{name}:amd64" if fields["Multi-Arch"] == "same" else name
        # Scripts of added packages ask dpkg for their own files. Listing the others would only take time.
        members["list"] = b"/.\n" if name in configured else await _listing(deb)
        # Configuration files are in place already, which dpkg would take for a local change.
        members.pop("conffiles", None)
        for suffix, content in members.items():
            (database / "info" / f"{stem}.{suffix}").write_bytes(content)
            (database / "info" / f"{stem}.{suffix}").chmod(0o755)
        entries.append(f"{control}\nStatus: install ok {'installed' if name in configured else 'unpacked'}\n")
    (database / "status").write_text("\n".join(entries))


async def _control_files(deb: Path) -> dict[str, bytes]:
    with await _open(deb, "--ctrl-tarfile") as archive:
        files = {Path(member.name).name: archive.extractfile(member) for member in archive if member.isfile()}
        return {name: file.read() for name, file in files.items() if file}


async def _listing(deb: Path) -> bytes:
    with await _open(deb, "--fsys-tarfile") as archive:
        return "".join(f"/{Path(name)}\n" for name in archive.getnames()).encode(errors="surrogateescape")


async def _open(deb: Path, part: str) -> tarfile.TarFile:
    content = await programs.run(programs.find("dpkg-deb"), part, deb, purpose=f"read {deb.name}")
    return tarfile.open(fileobj=io.BytesIO(content))
