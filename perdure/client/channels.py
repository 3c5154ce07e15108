"""The addresses of notification channels, which apprise reads and sends to."""

from typing import Any, Literal
from urllib.parse import parse_qsl

from perdure.errors import InvalidInput, SetupError

Service = Literal["slack", "teams", "email"]
# Only these, because a message's text is known to stay text in them.
_SERVICES: dict[str, Service] = {"NotifySlack": "slack", "NotifyWorkflows": "teams", "NotifyEmail": "email"}
_SCHEMES = ("slack://", "workflow://", "workflows://", "mailto://", "mailtos://", "https://")
# These would read the server's files, have text read as markup, or hide a failure.
_REFUSED_OPTIONS = ("template", "pgp", "wkd", "inline", "format", "emojis", "optional")
_LONGEST = 2000


def open_channel(address: str) -> tuple[Service, Any]:
    """Return an address's service and its apprise plugin. No error repeats the address, which is a secret."""
    try:
        import apprise
    except ImportError:
        raise SetupError(
            "Notifications need apprise. Install it with `pip install 'perdure[notify]'`."
        ) from None
    plugin = None
    if (
        isinstance(address, str)
        and address.startswith(_SCHEMES)
        and len(address) <= _LONGEST
        and address.isprintable()
    ):
        options = parse_qsl(address.partition("?")[2].replace(";", "&"), keep_blank_values=True)
        for refused in _REFUSED_OPTIONS:
            if any(name.strip().lower().startswith(refused) for name, _ in options):
                raise InvalidInput(f"A channel's address can't have the option {refused}.")
        if address.startswith("mailto"):
            address += ("&" if "?" in address else "?") + "format=text"
        asset = apprise.AppriseAsset(allow_templates=False, http_redirects=False, interpret_emojis=False)
        asset.app_id = asset.app_desc = "Perdure"
        asset.image_url_mask = asset.image_url_logo = ""
        plugin = apprise.Apprise.instantiate(address, asset=asset)
    if type(plugin).__name__ not in _SERVICES:
        raise InvalidInput(
            "A channel's address is a Slack webhook's URL, a Teams workflow's URL, or like "
            "mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS."
        )
    return _SERVICES[type(plugin).__name__], plugin


def label_of(address: str) -> str:
    """Return an address without its credentials and options, for lists."""
    return str(open_channel(address)[1].url(privacy=True)).partition("?")[0].rstrip("/")
