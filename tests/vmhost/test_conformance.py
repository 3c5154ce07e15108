"""What every driver must do, on real VMs. test_faults.py and test_tiers.py run for every driver too."""

import asyncio
import hashlib
import os
import shutil
import time

import pytest

from perdure.activities.runs import packing
from perdure.vmhost import ReadFile, Shell, SnapshotDamaged, Spec, Vm, VmLost, WriteFile, uploads
from tests.vmhost.sandbox import ASK_WITNESS, PATIENCE, WITNESS, Sandbox, is_running, shell


async def test_a_command_gives_its_output_and_exit_code(sandbox):
    result = await sandbox.perform(shell('pwd; echo "$NAME" >&2; cat; exit 3', env={"NAME": "Zoë\n\x1b"}))
    assert (result.exit_code, result.output.decode()) == (3, "/workspace\nZoë\n\x1b\n")
    assert not result.truncated
    assert not result.timed_out
    assert (await sandbox.perform(shell("kill -9 $$"))).exit_code == 137
    assert await sandbox.sh("python3 -c 'print(6 * 7)' | awk '{print $1}'") == "42"
    assert await sandbox.sh(f"wc -c <<END\n{'x' * 200_000}\nEND") == "200001"


async def test_limits_on_time_and_output(sandbox):
    await sandbox.sh("sleep 1001 &")
    slow = await sandbox.perform(shell("echo begun; setsid sleep 1002 & sleep 1003", timeout=2 * PATIENCE))
    assert (slow.exit_code, slow.timed_out, slow.output) == (124, True, b"begun\n")
    assert await sandbox.sh("ps -C sleep -o args=") == "sleep 1001"

    loud = await sandbox.perform(shell("echo first; seq 100000; echo last", output_limit=1000))
    assert loud.truncated
    assert len(loud.output) == 1000
    assert loud.output.startswith(b"first\n")
    assert loud.output.endswith(b"100000\nlast\n")


async def test_bad_commands_fail_and_the_vm_goes_on(sandbox):
    assert b"NUL" in (await sandbox.perform(shell("echo \0"))).output
    assert b"longer than" in (await sandbox.perform(shell("#" * 2**21))).output
    assert (await sandbox.perform(shell("true", env={"A=B": "c"}))).exit_code == 126
    await sandbox.perform(shell("pkill -9 python; pkill -INT python; kill -9 -1; rm -rf /workspace"))
    assert (await sandbox.perform(shell("tail /dev/zero"))).exit_code == 137
    assert "Out of memory" in await sandbox.host.logs(sandbox.vm)
    assert await sandbox.sh("echo alive") == "alive"


async def test_files_go_in_and_out_unchanged(sandbox):
    data = os.urandom(1_200_000) + b"\n\x1b\x01\x1b\x02\t"
    assert (await sandbox.perform(WriteFile("new folder/ü $(x).bin", data))).exit_code == 0

    async def read(path, limit=100):
        return await sandbox.host.run(sandbox.vm, sandbox.base, path, ReadFile(path, limit))

    pid = sandbox.host.pid(sandbox.vm)
    whole = await read("/workspace/new folder/ü $(x).bin", len(data))
    assert (whole.output, whole.truncated) == (data, False)
    part = await read("new folder/ü $(x).bin")
    assert (part.output, part.truncated) == (data[:100], True)
    for path, cause in {"none": b"No such file", "new folder": b"directory", "/dev/zero": b"regular"}.items():
        result = await read(path)
        assert result.exit_code == 1
        assert cause in result.output
    assert sandbox.host.pid(sandbox.vm) == pid, "reads need no checkpoint between them"
    await sandbox.perform(WriteFile("new folder/ü $(x).bin", b""))
    assert await sandbox.sh("cat */*.bin | wc -c") == "0"


async def test_a_process_survives_parking_and_the_loss_of_its_host(sandbox, open_host):
    witness = await sandbox.sh(WITNESS)
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 1 100"
    vmm = sandbox.host.pid(sandbox.vm)
    await sandbox.park()
    assert not is_running(vmm)
    assert await sandbox.wake() == "warm"
    assert await sandbox.wake() == "hot"
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 2 101"

    await sandbox.park()
    shutil.rmtree(sandbox.host.config.folder / "vms")
    sandbox.host = await open_host("b")
    assert await sandbox.wake() == "cold"
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 3 102"


async def test_a_guest_has_its_sizes_and_its_warm_up_and_stores_only_what_it_wrote(host, tenant):
    spec = Spec(cpus=2, memory_mib=320, disk_mib=128 * 1024, warmup=f"echo warmed >/opt/note; {WITNESS}")
    sandbox = Sandbox(host, Vm(tenant, "large", spec))
    await sandbox.sh("head -c 1M /dev/urandom >noise; sync")
    assert 2**20 < (await host.store.snapshot_bytes(tenant, sandbox.base))["disk"] <= 2 * 2**20

    await host.release(sandbox.vm)
    assert await sandbox.wake() == "cold"
    assert await sandbox.sh("taskset -c 0 cat /opt/note; taskset -c 1 wc -c <noise") == "warmed\n1048576"
    assert (await sandbox.sh(ASK_WITNESS)).endswith(" 1 100")
    assert 256 < int(await sandbox.sh("free -m | awk '/Mem/ {print $2}'")) <= 320
    assert int(await sandbox.sh("df -BG --output=avail . | tr -dc 0-9")) > 120


async def test_the_clock_is_right_after_a_wake(sandbox):
    await sandbox.sh("date -s 2001-01-01")
    await sandbox.park()
    await asyncio.sleep(2)  # A clock that only stood still would now be wrong by more than is allowed.
    await sandbox.wake()
    before = time.time()
    result = await sandbox.host.run(sandbox.vm, sandbox.base, "now", shell("echo $EPOCHREALTIME"))
    assert before - 1 < float(result.output) < time.time() + 1


async def test_the_next_command_answers_after_snapshots_during_heavy_output(sandbox):
    await sandbox.sh("yes & (while :; do echo noise >/dev/console; sleep 0.01; done) &")
    for turn in range(4):
        assert (await sandbox.perform(shell("seq 30000"))).truncated
        await sandbox.park()
        assert await sandbox.sh(f"echo {turn}") == str(turn)


async def test_eight_restores_of_one_snapshot_read_different_random_bytes(sandbox):
    await sandbox.sh("head -c 16 /dev/urandom >/dev/null")
    reads = set()
    for _ in range(8):
        await sandbox.host.release(sandbox.vm)
        result = await sandbox.host.run(sandbox.vm, sandbox.base, "read", shell("head -c 16 /dev/urandom"))
        reads.add(result.output)
    assert len(reads) == 8


async def test_a_retry_reattaches_and_every_call_is_idempotent(sandbox):
    host, vm = sandbox.host, sandbox.vm
    command = shell("echo x >>count; echo begun >/dev/console; sleep 1; echo $RANDOM$RANDOM")
    first = asyncio.create_task(host.run(vm, None, "k", command))
    await sandbox.until_console_shows("begun")
    first.cancel()
    result = await host.run(vm, None, "k", command)
    checkpoint = await host.checkpoint(vm, None, "k")
    assert await host.run(vm, None, "k", command) == result
    assert await host.checkpoint(vm, None, "k") == checkpoint

    parked = await host.park(vm, checkpoint.snapshot)
    assert await host.park(vm, checkpoint.snapshot) == parked
    assert await host.park(vm, parked.snapshot) == parked
    assert (await host.run(vm, parked.snapshot, "k", shell("cat count"))).output == b"x\n"
    await host.release(vm)
    assert await host.park(vm, checkpoint.snapshot) == checkpoint


async def test_a_checkpoint_of_a_command_that_the_host_lacks_is_refused(sandbox):
    host, vm = sandbox.host, sandbox.vm
    with pytest.raises(VmLost, match="Run the command again"):
        await host.checkpoint(vm, None, "k")
    await host.run(vm, None, "k", shell("touch kept"))
    with pytest.raises(VmLost):
        await host.checkpoint(vm, None, "other")
    parked = await host.park(vm, None, "k")
    assert host.tier(vm) == "warm"
    assert (await host.run(vm, parked.snapshot, "ls", shell("ls"))).output == b"kept\n"


async def test_a_vm_that_never_ran_parks_on_its_template(sandbox):
    await sandbox.park()
    empty = sandbox.workspace
    assert await sandbox.wake() == "template"
    assert await sandbox.sh("ls -A") == ""
    assert sandbox.workspace == empty


async def test_the_base_decides_in_rollbacks_and_forks(sandbox):
    witness = await sandbox.sh(f"echo one >file; {WITNESS}")
    earlier = sandbox.base
    fork = sandbox.fork("fork/main")
    await sandbox.sh(f"echo two >file; {ASK_WITNESS}")
    assert await fork.sh(f"cat file; echo three >file; {ASK_WITNESS}") == f"one\n{witness} 1 100"

    await sandbox.host.run(sandbox.vm, sandbox.base, "abandoned", shell("echo four >file"))
    assert await sandbox.sh("cat file") == "two"
    sandbox.base = earlier
    assert await sandbox.sh(f"cat file; {ASK_WITNESS}") == f"one\n{witness} 1 100"

    stranger = Sandbox(sandbox.host, Vm("another tenant", sandbox.vm.id), earlier)
    with pytest.raises(SnapshotDamaged, match="has no snapshot"):
        await stranger.wake()


async def test_a_command_can_be_stopped(sandbox):
    host, vm = sandbox.host, sandbox.vm

    async def begin(key):
        endless = shell(f"echo {key} >/dev/console; sleep 1000", timeout=1000)
        call = asyncio.create_task(host.run(vm, None, key, endless))
        await sandbox.until_console_shows(key)
        return call

    call = await begin("interrupted")
    await host.interrupt(vm)
    assert (await call).exit_code == 137

    call = await begin("superseded")
    later = await begin("released")
    with pytest.raises(VmLost):
        await call

    vmm = host.pid(vm)
    await host.release(vm)
    with pytest.raises(VmLost, match="released"):
        await later
    assert not is_running(vmm)
    assert list((host.config.folder / "vms").iterdir()) == []


async def test_the_workspace_hash_follows_content_alone(sandbox):
    async def hash_after(command):
        await sandbox.sh(command)
        return sandbox.workspace

    first = await hash_after("mkdir d; echo a >d/f; ln -s f d/l; head -c 600000 /dev/zero >z; mkfifo p")
    assert await hash_after("touch d/f /tmp/x; rm z; truncate -s 600000 z") == first
    changes = [
        "touch -r d/f /tmp/t; echo b >d/f; touch -r /tmp/t d/f",
        "chmod +x d/f",
        "ln -sf g d/l",
        "mv d e",
    ]
    assert len({first, *[await hash_after(change) for change in changes]}) == 5


async def test_the_workspace_hash_is_of_the_very_snapshot_beside_a_busy_writer(sandbox):
    await sandbox.sh("echo 0 >f; (while :; do echo $((++n % 2)) 1<>f; done) & echo $! >/tmp/writer")
    with_writer = set()
    for _ in range(4):
        await sandbox.sh("true")
        with_writer.add(sandbox.workspace)
    await sandbox.sh("kill -9 $(cat /tmp/writer); sleep 0.1; echo 0 >f")
    zero = sandbox.workspace
    await sandbox.sh("echo 1 >f")
    assert with_writer <= {zero, sandbox.workspace}


async def test_a_guest_has_no_network_and_sees_no_host_file(sandbox, tmp_path):
    (tmp_path / "secret").write_text("host only")
    visits = []
    async with await asyncio.start_server(lambda *stream: visits.append(stream), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        result = await sandbox.perform(shell(f"echo >/dev/tcp/127.0.0.1/{port}"))
    assert b"refused" in result.output
    assert not visits
    assert await sandbox.sh(f"ls /sys/class/net; test ! -e {tmp_path}/secret") == "lo"


async def test_a_parked_vm_that_ran_python_and_wrote_a_mebibyte_stores_at_most_six(sandbox):
    await sandbox.sh("""python3 -c 'import os; open("noise", "wb").write(os.urandom(2**20))'""")
    await sandbox.park()
    assert 2**20 < await sandbox.host.store.stored_bytes(sandbox.vm.tenant, sandbox.vm.id) <= 6 * 2**20


async def test_an_archive_of_several_pieces_is_unpacked_whole(sandbox, tmp_path):
    content = os.urandom(300_001)
    (tmp_path / "file").write_bytes(content)

    async def pieces():
        for piece in packing.pieces(packing.listing({"a/file": str(tmp_path / "file")}, 256), 2**17):
            yield piece

    await uploads.upload(sandbox.host, sandbox.vm, None, "upload", pieces())
    base = (await sandbox.host.checkpoint(sandbox.vm, None, "upload")).snapshot
    found = await sandbox.host.run(sandbox.vm, base, "look", Shell("md5sum < a/file; ls -A / | grep perdure"))
    assert found.output.decode() == f"{hashlib.md5(content).hexdigest()}  -\n"
