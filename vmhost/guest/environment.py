"""The shell that runs a guest's commands, and the variables that they get."""

SHELL = "/bin/bash"
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "USER": "root",
    "SHELL": SHELL,
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
