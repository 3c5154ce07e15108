"""Checks that this machine can run sandboxes, without starting one."""

from pathlib import Path

from perdure.errors import SetupError
from perdure.vmhost import production, programs
from perdure.vmhost.drivers import choice
from perdure.vmhost.drivers.firecracker import find_program
from perdure.vmhost.values import Finding


def check(cache: Path | None = None, driver: str = "auto", folder: Path | None = None) -> list[Finding]:
    """Check the VMM and the image tools. With `cache`, also report the results of earlier trial boots.

    With the host's `folder` too, and Firecracker installed, check that the machine is fit for production.
    """
    findings = [_vmm(cache, driver), _image_programs()]
    if cache and folder and driver in ("auto", "firecracker"):
        try:
            installed = [find_program(name) for name in ("firecracker", "jailer")]
        except SetupError:
            return findings
        findings += production.check(installed, folder, cache)
    return findings


def _vmm(cache: Path | None, wanted: str) -> Finding:
    try:
        *preferred, last = choice.candidates(wanted)
    except SetupError as error:
        return Finding("VMM", False, "none can run here", str(error))
    untried: list[str] = []
    failed: list[str] = []
    for driver in preferred:
        works = choice.saved_probe_result(driver, cache) if cache else None
        if works:
            last = driver
            break
        (untried if works is None else failed).append(driver.name)
    detail = f"{last.name} (software emulation)" if last.name == "qemu-tcg" else last.name
    if untried:
        detail = f"{' or '.join(untried)} if it boots a guest, else {detail}"
    if failed:
        detail += f"; {' and '.join(failed)} booted no guest (to try again, delete {cache}/probes)"
    return Finding("VMM", True, detail)


def _image_programs() -> Finding:
    missing = []
    for name in programs.PACKAGES:
        try:
            programs.find(name)
        except SetupError:
            if not name.startswith("qemu"):
                missing.append(name)
    if not missing:
        return Finding("Image tools", True, "all installed")
    packages = " ".join(programs.PACKAGES[name] for name in missing)
    return Finding("Image tools", False, f"missing: {', '.join(missing)}", f"sudo apt-get install {packages}")
