"""Names of OCI images, and the digests that they stand for at the moment."""

import hashlib
import ipaddress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from perdure.errors import SetupError
from perdure.vmhost import programs
from perdure.vmhost.threads import in_thread

_ARCHIVES = ("oci-archive", "docker-archive")
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Archive:
    """An image in a tar file, written as `FORMAT:PATH` or `FORMAT:PATH:NAME`."""

    format: str
    path: Path
    # Which of the archive's images is meant, if it has several.
    name: str

    def at(self, path: str) -> str:
        """Return skopeo's name for this image in a copy of the archive."""
        return f"{self.format}:{path}" + f":{self.name}" * bool(self.name)

    def digest(self) -> str:
        try:
            with self.path.open("rb") as file:
                return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        except OSError as error:
            raise SetupError(f"The image {self.path} can't be read: {error.strerror}.") from None


def archive(image: str) -> Archive | None:
    """Return the archive that a reference names, or None if it names an image in a registry."""
    prefix, _, rest = image.partition(":")
    path, _, name = rest.partition(":")
    return Archive(prefix, Path(path).expanduser(), name) if prefix in _ARCHIVES else None


async def resolve(image: str) -> str:
    """Return the digest of an image's manifest or index, or for an archive the SHA-256 of its file."""
    if found := archive(image):
        return await in_thread(found.digest)
    if "@" in image:
        return image.partition("@")[2]
    manifest = await programs.run(
        *(programs.find("skopeo"), f"--command-timeout={_ANSWER_SECONDS}s", "inspect", "--raw"),
        *("--retry-times=2", *["--tls-verify=false"] * is_loopback(image), f"docker://{image}"),
        purpose=f"look up the image {image}",
    )
    return f"sha256:{hashlib.sha256(manifest).hexdigest()}"


def by_digest(image: str, digest: str) -> str:
    """Return skopeo's name for one digest in a reference's repository. It takes no tag beside a digest."""
    folder, slash, last = image.partition("@")[0].rpartition("/")
    return f"docker://{folder}{slash}{last.partition(':')[0]}@{digest}"


def is_loopback(image: str) -> bool:
    """Whether the image's registry is on this machine. Only then may it speak plain HTTP."""
    host = urlsplit(f"//{image}").hostname if "/" in image else None
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
