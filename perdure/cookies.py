"""The cookie jar for HTTP clients that serve all tenants."""

from http.cookiejar import CookieJar, DefaultCookiePolicy


def no_cookies() -> CookieJar:
    """Return a jar that keeps nothing. The usual one would send one tenant's session for the next."""
    return CookieJar(DefaultCookiePolicy(allowed_domains=[]))
