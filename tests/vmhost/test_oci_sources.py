"""Where OCI images come from. These unpack an image and boot nothing."""

import base64
import json

import pytest

from perdure.errors import SetupError
from perdure.examples.coding import images as coding_images
from perdure.vmhost import programs
from perdure.vmhost.images import oci, references
from tests.images import member, write_image

# The password is "open sesame".
HTPASSWD = "ana:$2b$04$B/JFmJA.tHm5nV9cy3TiTuD/6Bhp967nLRVrE.Nyp5ybvJCy.yK4O"


@pytest.fixture
async def archive(tmp_path):
    return await write_image(tmp_path / "image.tar", [member("file", b"content")])


@pytest.fixture
def unpack(tmp_path_factory):
    async def unpack(image, digest=None):
        work = tmp_path_factory.mktemp("with: odd name")
        await oci.unpack(image, digest or await references.resolve(image), None, work, lambda stage: None)
        return (work / "tree/image/file").read_text()

    return unpack


async def test_both_kinds_of_archive_are_read(archive, unpack, tmp_path):
    docker = f"docker-archive:{tmp_path}/docker.tar:team/dev:1"
    await programs.run(
        programs.find("skopeo"), "copy", f"oci-archive:{archive}", docker, purpose="convert it"
    )
    for image in (f"oci-archive:{archive}", docker, f"docker-archive:{tmp_path}/docker.tar"):
        assert await unpack(image) == "content"
    with pytest.raises(SetupError, match="no longer has the digest"):
        await unpack(docker, await references.resolve(f"oci-archive:{archive}"))


async def test_a_private_registry_takes_the_usual_auth_file(archive, unpack, tmp_path, monkeypatch):
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    async with coding_images.registry(tmp_path / "registry", auth=auth) as address:
        options = ("--dest-creds=ana:open sesame", "--dest-compress-format=zstd")
        digest = await coding_images.push(archive, f"{address}/dev:1", *options)
        with pytest.raises(SetupError, match="unauthorized"):
            await unpack(f"{address}/dev:1")
        login = {"auth": base64.b64encode(b"ana:open sesame").decode()}
        (tmp_path / "auth.json").write_text(json.dumps({"auths": {address: login}}))
        assert await references.resolve(f"{address}/dev:1") == digest
        assert await unpack(f"{address}/dev:moved@{digest}") == "content"


async def test_what_is_no_amd64_image_is_refused(unpack, tmp_path):
    arm = await write_image(tmp_path / "arm.tar", [member("file")], architecture="arm64")
    with pytest.raises(SetupError, match="is for linux/arm64, and a sandbox needs linux/amd64"):
        await unpack(f"oci-archive:{arm}")
    arm.write_text("no tar file")
    with pytest.raises(SetupError, match="Could not download the image"):
        await unpack(f"oci-archive:{arm}")
