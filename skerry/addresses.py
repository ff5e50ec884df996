"""URLs of databases and buckets. A password in one is taken out at once, and stays in this process's memory."""

import re
from urllib.parse import quote, unquote

from skerry.errors import Refusal

POSTGRES, S3 = "postgresql://", "s3://"
SCHEME = re.compile(r"\s*(?:jdbc:)?([a-z][a-z0-9]+)(?:\+\w+)?://", re.IGNORECASE)  # also as SQLAlchemy writes it
SECRET_OPTION = re.compile(r"(?<=[?&])(password|sslpassword)=([^&]*)&?", re.IGNORECASE)
# People leave @ and / unescaped, so it runs to the last @. What follows a port is a path and options.
PASSWORD = re.compile(r"^([^:/?\[]*):(?!\d+[/,][^@]*\?\w+=)(.*)@", re.DOTALL)

_secrets: dict[str, dict[str, str]] = {}


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(SCHEME.match(given))


def address(given: str) -> str:
    """The URL in one spelling and with no secret, which may be shown and saved."""
    found = SCHEME.match(given)
    scheme, rest = (found[1].lower(), given[found.end() :].strip()) if found else ("", "")
    if scheme in ("postgresql", "postgres"):
        return _database(rest)
    if scheme in ("s3", "s3a"):
        return _bucket(rest)
    kind = f"{scheme}://" if scheme else "that kind of"
    raise Refusal(
        f"Skerry knows no {kind} address. Give postgresql://USER@HOST/DATABASE or s3://BUCKET/PREFIX, or use files."
    )


def secrets_of(url: str) -> str:
    """As options of a URL. Empty, unless this process was given the address with a password in it."""
    return "&".join(f"{name}={quote(value, safe='')}" for name, value in _secrets.get(url, {}).items())


def redacted(text: str) -> str:
    """For a message that repeats what was typed, which may be a mistyped URL."""
    text = re.sub(r"(:/+[^:/\s]*:).*@", r"\1***@", text, flags=re.DOTALL)
    return re.sub(r"(?i)(password['\"]?\s*[=:]).*", r"\1***", text, flags=re.DOTALL)


def _database(rest: str) -> str:
    secrets = {name.lower(): unquote(value) for name, value in SECRET_OPTION.findall(rest)}
    rest = SECRET_OPTION.sub("", rest).rstrip("?&")
    if found := PASSWORD.match(rest):
        secrets["password"] = unquote(found[2])
        rest = f"{found[1].replace('@', '%40')}@{rest[found.end() :]}"
    url = POSTGRES + rest.removeprefix("@")
    if secrets:
        _secrets[url] = secrets
    return url


def _bucket(rest: str) -> str:
    if re.match(r"[^/]*[:@]", rest) or re.search(r"\?\w+=", rest):
        raise Refusal(
            "An s3:// address holds only a bucket and a prefix. Give keys in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and a server of your own in AWS_ENDPOINT_URL."
        )
    if not rest.strip("/") or "*" in rest:
        raise Refusal("An s3:// address names a bucket and a file or folder in it, with no *: s3://BUCKET/PREFIX.")
    return S3 + rest.strip("/")
