"""Runs whose sandboxes have an image or files of their own."""

import os

import pytest

from perdure import Agent, Approval, Each, Pipeline, Resident, RunFailed, Sandbox, Wakeup
from perdure.examples.coding import images as coding_images
from perdure.store import Database
from perdure.testing import eventually
from perdure.vmhost import Shell, VmHost
from tests import images
from tests.images import folder, link, member
from tests.sandboxing import LONG, hosting, kill_vmms, shell, turns
from tests.waiting import entries, has_status, open_request

LOOK = """
tool; echo "$GREETING"; basename $0; cat /warm from-image given/file; ls /old /opaque
stat -c '%a %u:%g' /private /private/key /private/same /setuid; cat /private/key /outside/written
which python3 bash; grep -c /run/perdure/runtime/lib/ld-linux /proc/1/cmdline
R=/run/perdure/runtime; $R/lib/ld-linux* --library-path $R/lib $R/usr/bin/python3.11 -IS -c \
    'import ssl; print(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).protocol.name)'
"""
SEEN = """one
two words=$HOME
sh
warm
workspace
given
/old:
kept

/opaque:
new
500 70000:50
0 1000:0
0 1000:0
4755 0:0
key
in the guest
1
PROTOCOL_TLS_SERVER
"""


def layers(busybox, version, outside):
    """`outside` is a folder of the host, at which the image's links point."""
    first = [
        *images.shell_layer(busybox),
        *(member(name) for name in ("old/gone", "old/kept", "opaque/hidden")),
        member("opt/tools/tool", b"#!/bin/sh\necho %b" % version, mode=0o755),
        folder("private", 0o500, uid=70000, gid=50),
        member("private/key", b"key\n", mode=0, uid=1000),
        member("private/same", type=b"1", linkname="private/key", mode=0, uid=1000),
        member("setuid", mode=0o4755),
        member("workspace/from-image", b"workspace\n"),
        *(link(name, outside) for name in ("outside", "dev", "run", "etc")),
    ]
    second = [member(name) for name in ("old/.wh.gone", "opaque/.wh..wh..opq", "opaque/new", "etc/.wh.host")]
    return first, [*second, member("outside/written", b"in the guest\n")]


async def test_a_run_gets_its_image_and_keeps_it_when_the_tag_moves(harness, client, model, tmp_path):
    model.script = {"a": turns(shell(LOOK)), "b": turns(shell("tool; cat given/file"))}
    for name in ("given/file", "outside/host"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("given\n")
    async with coding_images.registry(tmp_path / "registry") as address:
        tag = f"{address}/team/dev:1"
        box = Sandbox(image=tag, files={"given": tmp_path / "given"}, warmup="echo warm > /warm")
        steps = [Agent("a", sandbox=box), Approval("on", over=["a"]), Agent("b", sandbox=box)]
        async with hosting(harness, Pipeline("p", steps=steps)) as host, images.discarding_builds(host):
            busybox = await images.busybox_of(host)
            arm = await images.write_image(tmp_path / "arm.tar", [member("arm")], architecture="arm64")

            async def publish(version):
                made = await images.write_image(
                    tmp_path / "x86.tar", *layers(busybox, version, tmp_path / "outside")
                )
                return await images.push_index(address, "team/dev:1", {"arm64": arm, "amd64": made})

            async def says_it_builds():
                return any("waits for its image to be built" in why for why in (await run.show()).waiting_for)

            first = await publish(b"one")
            run = await client.start("p")
            await eventually(says_it_builds, timeout=LONG)
            request = await open_request(run, timeout=LONG)
            assert (request.arguments, (await run.show()).waiting_for) == ({"a": SEEN}, [])
            assert os.listdir(tmp_path / "outside") == ["host"]

            second = await publish(b"two")
            (tmp_path / "given/file").write_text("changed")
            model.script["a"] = model.script["b"]
            fork = await run.fork(harness.unique("fork"), at="a")
            await run.rollback("a")
            for each in (run, fork):
                await client.approve((await open_request(each, request, timeout=LONG)).id)
                assert await each.result(LONG) == "one\ngiven\n"
                assert (await each.show()).images == {name: {"image": tag, "digest": first} for name in "ab"}
            assert first in (await harness.cli("show", run.id)).stdout

            run = await client.start("p")
            await eventually(says_it_builds, timeout=LONG)
            assert {each.facts["digest"] for each in await entries(run, "image")} == {second}
            await run.cancel()
            await has_status(run, "cancelled")
            assert (await run.show()).waiting_for == []


async def stored_files(harness, tenant):
    database = await Database.connect(harness.settings.database_url)
    async with database.session(tenant) as connection:
        rows = await connection.fetch("SELECT body FROM files")
    await database.close()
    return [row["body"] for row in rows]


async def test_files_reach_each_vm_once_and_go_with_the_run(harness, model, tmp_path, monkeypatch):
    given, secret = tmp_path / "given", os.urandom(32).hex()
    (given / "empty").mkdir(parents=True)
    (given / "secret").write_text(secret)
    (given / "secret").chmod(0o751)
    (given / os.fsdecode(b"-a \n\xff" + b"x" * 200)).write_text("odd")
    (given / "link").symlink_to("/etc/hostname")
    check = "cd given; stat -c '%a %u' secret; cat secret ./-a*; readlink link; ls -d empty /.perdure*"
    model.script = {
        "first": turns(shell("echo edited > given/secret")),
        "second": turns(shell("cat given/secret")),
        "each_one": turns(shell(f"{check} 2>/dev/null; true")),
    }
    run_on_host = VmHost.run

    async def lose_the_vm_once(host, vm, base, key, operation, **options):
        if isinstance(operation, Shell):
            monkeypatch.setattr(VmHost, "run", run_on_host)
            (given / "secret").write_text("too late")
            kill_vmms(harness)
        return await run_on_host(host, vm, base, key, operation, **options)

    monkeypatch.setattr(VmHost, "run", lose_the_vm_once)

    files = {"given": given}
    pipeline = Pipeline(
        "p",
        steps=[
            Agent("first", sandbox=Sandbox("shared", files=files)),
            Agent("second", sandbox=Sandbox("shared")),
            Each("each", over=lambda: [1, 2], steps=[Agent("each_one", sandbox=Sandbox(files=files))]),
        ],
    )
    tenant = harness.unique("tenant")
    client = await harness.connect(tenant=tenant)
    async with hosting(harness, pipeline):
        run = await client.start("p")
        assert await run.result(LONG) == [f"751 0\n{secret}odd/etc/hostname\nempty\n"] * 2
        assert [each.payload for each in await entries(run, "write") if each.step == "second"] == ["edited\n"]
        [piece] = await stored_files(harness, tenant)
        assert not piece.startswith(b"\x28\xb5\x2f\xfd"), "it is encrypted, and not just compressed"
        assert await stored_files(harness, harness.unique("other")) == []
        assert (await harness.cli("audit", run.id, "--tenant", tenant)).code == 0
        await client.erase(run.id)
        assert await stored_files(harness, tenant) == []


async def test_a_resident_gets_its_files_in_its_first_task_only(harness, client, model, tmp_path):
    (tmp_path / "notes").write_text("given\n")
    model.script = turns(shell("echo more >> notes; cat notes"))
    name = harness.unique("keeper")
    agent = Agent("keeper", sandbox=Sandbox(files={"notes": tmp_path / "notes"}))
    resident = Resident(name, Pipeline("task", input=Wakeup, steps=[agent]))
    async with hosting(harness, resident):
        for count in (1, 2):
            sent = await client.resident(name).send("go")
            assert (
                await client.resident(name).wait(sent.number, LONG)
            ).result == "given\n" + "more\n" * count
            (tmp_path / "notes").unlink(missing_ok=True)


async def test_a_run_whose_files_or_image_are_missing_fails_at_once_and_can_be_retried(
    harness, client, model, tmp_path
):
    model.script = turns()
    async with coding_images.registry(tmp_path / "registry") as address:
        wanted = {
            "files": (Sandbox(files={"repo": tmp_path / "repo"}), f"no file or folder {tmp_path}/repo"),
            "tag": (Sandbox(image=f"{address}/none:1"), "Could not look up the image"),
            "archive": (Sandbox(image=f"oci-archive:{tmp_path}/none.tar"), "no image archive"),
        }
        pipelines = [
            Pipeline(name, steps=[Approval("first", over=["input"]), Agent("agent", sandbox=box)])
            for name, (box, _) in wanted.items()
        ]
        async with harness.serve(*pipelines):
            runs = {name: await client.start(name) for name in wanted}
            for name, (_, why) in wanted.items():
                with pytest.raises(RunFailed, match=why):
                    await runs[name].result(LONG)
            (tmp_path / "repo").mkdir()
            await runs["files"].retry()
            await open_request(runs["files"])
            assert len(await entries(runs["files"], "upload")) == 1
            await runs["files"].cancel()
            await has_status(runs["files"], "cancelled")
