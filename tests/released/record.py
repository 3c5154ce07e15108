"""Records what later releases must still open: `python -m tests.released.record LABEL [PART ...]`.

The parts are `histories`, `storage` and `surface`; all by default. Record under a new label for each release.
`--replace` is for a label that has not been released yet.
"""

import argparse
import asyncio
import re
from pathlib import Path

from tests.released import record_histories, record_storage, record_surface

RECORDERS = {
    "histories": record_histories.record,
    "storage": record_storage.record,
    "surface": record_surface.record,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("label", help="the release's version")
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--replace", action="store_true")
    given = parser.parse_args()
    if not re.fullmatch(r"\d+\.\d+\.\d+", given.label):
        parser.error("LABEL is a version, such as 0.2.0")
    parts = given.parts or list(RECORDERS)
    for part in parts:
        if part not in RECORDERS:
            parser.error(f"PART is one of: {', '.join(RECORDERS)}")
        folder = Path(__file__).with_name(part)
        if not given.replace and any([*folder.glob(given.label), *folder.glob(f"{given.label}.*")]):
            parser.error(f"{part} has a set for {given.label} already")
    for part in parts:
        asyncio.run(RECORDERS[part](given.label))
        print(f"Recorded tests/released/{part} for {given.label}")


if __name__ == "__main__":
    main()
