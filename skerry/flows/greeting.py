"""Tries a Prefect server before a flow needs it, and names the remedy if it fails."""

from typing import TYPE_CHECKING

import httpx

from skerry.errors import Refusal

if TYPE_CHECKING:
    from prefect.settings import Settings

TURNED_AWAY = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
WHERE_SET = "`prefect config view` shows where Prefect's settings come from."


def greet(*, own: bool) -> None:
    """Refuses unless the server in the current settings answers, and lets Skerry in."""
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    try:
        with get_client(sync_client=True) as client:
            answer = client.hello()
    except httpx.HTTPStatusError as error:
        if error.response.status_code not in TURNED_AWAY:
            raise _no_answer(settings, error, own=own) from None
        fault = _fault_in_credentials(settings, own=own)
        raise Refusal(f"The Prefect server at {settings.api.url} {fault}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _no_answer(settings, error, own=own) from None
    except ValueError as error:
        if "proxy" not in str(error):
            raise
        raise Refusal(
            f"Prefect cannot use your proxy ({error}). In ALL_PROXY, HTTP_PROXY and "
            "HTTPS_PROXY, start its address with http://, https:// or socks5://."
        ) from None
    # Prefect's UI answers at any path outside /api.
    if "html" in answer.headers.get("content-type", ""):
        raise _no_answer(settings, "a web page does", own=own)


def _no_answer(settings: "Settings", cause: object, *, own: bool) -> Refusal:
    reason = str(cause).partition("\n")[0]
    seen = f"No Prefect server answers at {settings.api.url} ({reason})."
    if own:
        return Refusal(f"{seen} Restart `skerry serve` if it runs, and try again.")
    remedy = "Start it, or correct or unset PREFECT_API_URL, which ends in /api."
    if settings.connected_to_cloud:
        remedy = "Check the network, or choose a workspace with `prefect cloud login`."
    return Refusal(f"{seen} {remedy} {WHERE_SET}")


def _fault_in_credentials(settings: "Settings", *, own: bool) -> str:
    """Prefect sends the password if there is one, and otherwise the API key."""
    password, key = settings.api.auth_string, settings.api.key
    new_key = "Run `prefect cloud login`, or set PREFECT_API_KEY to a valid key."
    new_password = "Set PREFECT_API_AUTH_STRING to its user:password."
    if own:
        return "was started with another prefect/password. Restart `skerry serve`."
    if password and key:
        return (
            "refuses the password, which is sent in place of your API key. To use the "
            f"key, unset PREFECT_API_AUTH_STRING; otherwise correct it. {WHERE_SET}"
        )
    if key:
        return f"refuses the API key. {new_key} {WHERE_SET}"
    if settings.connected_to_cloud:
        return f"needs an API key. {new_key}"
    if password:
        return f"refuses the password. {new_password} {WHERE_SET}"
    return f"needs a password. {new_password} For an API key, set PREFECT_API_KEY."
