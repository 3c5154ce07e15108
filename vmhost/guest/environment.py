"""The shell that runs a guest's commands, and the variables that they get."""

import json
import os

# In every guest, whatever its image has.
BUSYBOX = "/run/perdure/busybox"
# Only in a guest with an OCI image.
_RUNTIME = "/run/perdure/runtime"


def _image_variables() -> dict[str, str]:
    if not os.path.isdir(_RUNTIME):
        return {}
    with open(f"{_RUNTIME}/environment.json") as file:
        return {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", **json.load(file)}


_SHELLS = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh")
SHELL = next((path for path in _SHELLS if os.access(path, os.X_OK)), f"{_RUNTIME}/usr/bin/sh")
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "USER": "root",
    "SHELL": SHELL,
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    **_image_variables(),
}
