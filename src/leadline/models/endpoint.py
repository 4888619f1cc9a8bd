"""A server's URL and credentials, and the only HTTP client that sends them.

The SDKs receive this client and a placeholder key. A request hook adds the real key, so no SDK
stores it, and headers that an SDK takes from the environment reach only its own provider.
"""

import base64
import logging
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from leadline.core.errors import InputError
from leadline.models import URL_VARIABLES, ModelConfig
from leadline.models.transport import RequestCanceler, define_bounded_stream

if TYPE_CHECKING:
    import httpx2

logger = logging.getLogger(__name__)

PLACEHOLDER_KEY = "placeholder"
REDACTED = "[hidden]"
_LEADLINE_KEY_VARIABLE = "LEADLINE_API_KEY"
_CONNECT_TIMEOUT_S = 10.0
_METADATA_TIMEOUT_S = 20.0
MAX_BODY_CHARS = 8192
_MIN_SECRET_CHARS = 4
# A dummy key such as "none" or "ollama" is also a word that an answer may contain.
_MIN_RESPONSE_SECRET_CHARS = 10
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1?|0\.0\.0\.0")
_SECRET_HEADERS = re.compile(r"auth|key|token|secret|cookie|password|signature")
_HEADER_NAME = re.compile(r"(?!(host|content-length|transfer-encoding)$)[a-z0-9!#$%&'*+.^_`|~-]+")
_ALLOWED_HEADERS = re.compile(r"host|accept(-encoding)?|content-\w+|user-agent|anthropic-version")


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    url: str
    key_variables: tuple[str, ...] = ()
    key_headers: tuple[str, ...] = ("authorization",)

    @property
    def url_variable(self) -> str:
        """The provider's environment variable for `base_url`."""
        return URL_VARIABLES[self.name]


class HTTPStatusError(Exception):
    """An HTTP error or an in-stream error. `body` may echo a key: redact it before display."""

    def __init__(self, status: int | None, body: str, headers: Mapping[str, str] | None = None):
        super().__init__(f"HTTP {status}")
        self.status, self.body, self.headers = status, body, headers or {}

    @property
    def normalized_body(self) -> str:
        """The start of `body` in lower case, for matching against patterns."""
        return self.body[:MAX_BODY_CHARS].lower().replace("\\u003e", ">")


class Endpoint:
    """`url` has no credentials and no query, so it is safe to display, log and store."""

    def __init__(self, provider: Provider, options: ModelConfig) -> None:
        self.provider = provider
        self.timeout_s = options.timeout_s
        self.concurrency = options.concurrency
        configured_url = (options.base_url or os.environ.get(provider.url_variable) or "").strip()
        try:
            parts = urlsplit(_add_default_scheme(configured_url or provider.url))
            host, _ = parts.hostname, parts.port
            (host or "").encode("idna")
            has_whitespace = re.search(r"\s", configured_url)
            if parts.scheme not in ("http", "https") or not host or has_whitespace:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{'`base_url`' if options.base_url else provider.url_variable} is not a URL. "
                "Use the form http://localhost:8000/v1, with any password percent-encoded."
            ) from None
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._is_loopback = bool(_LOOPBACK.fullmatch(host))
        self._query = parse_qsl(parts.query)
        self._userinfo = (unquote(parts.username or ""), unquote(parts.password or ""))
        self.is_hosted = (
            bool(provider.key_variables)
            and parts.scheme == "https"
            and f".{host}".endswith(f".{urlsplit(provider.url).hostname}")
        )
        fallback_variables = (_LEADLINE_KEY_VARIABLE,) if configured_url else ()
        variables = provider.key_variables if self.is_hosted else fallback_variables
        set_variables = [name for name in variables if os.environ.get(name, "").strip()]
        self.key_source = (*set_variables, *variables, _LEADLINE_KEY_VARIABLE)[0]
        self._key = os.environ[set_variables[0]].strip() if set_variables else ""
        # A tenant's key, even an empty one, never combines with the process's own account.
        self._uses_environment_headers = self.is_hosted and options.api_key is None
        if options.api_key is not None:
            if not isinstance(options.api_key, str):
                raise InputError(f"`api_key` must be a str, got {type(options.api_key).__name__}.")
            self.key_source, self._key = "`api_key`", options.api_key.strip()
        self._headers = _validate_headers(options.headers or {})
        self._client: httpx2.Client | None = None
        self._client_lock = threading.Lock()
        self._thread_local = threading.local()

    @property
    def is_key_missing(self) -> bool:
        return self.is_hosted and not self._key

    def require_key(self) -> None:
        if self.is_key_missing:
            raise InputError(
                f"{self.key_source} is not set. Set it to your key for {self.url}.",
                kind="missing_key",
            )
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(
                f"{self.key_source} contains whitespace or non-ASCII characters. Set it again.",
                kind="missing_key",
            )

    @property
    def response_secrets(self) -> list[str]:
        """The secrets to redact from response text."""
        secrets = [self._key, self._basic_auth, self._userinfo[1]]
        secrets += [
            value.rpartition(" ")[2]  # Without a scheme such as "Bearer".
            for name, value in self._headers.items()
            if _SECRET_HEADERS.search(name)
        ]
        return [secret for secret in secrets if len(secret) >= _MIN_RESPONSE_SECRET_CHARS]

    def redact_secrets(self, text: str) -> str:
        secrets = {self._key, self._basic_auth, *self._userinfo, *self.response_secrets}
        secrets |= {*self._headers.values(), *(value for _, value in self._query)}
        secrets |= {quote(secret, safe="") for secret in secrets}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_CHARS:
                text = text.replace(secret, REDACTED)
        return text

    def fetch_json(self, url: str, body: Any = None, **options: Any) -> Any:
        """Send a GET, or a POST if there is a `body`, and decode the JSON response."""
        return self.client.request("POST" if body else "GET", url, json=body, **options).json()

    def fetch_metadata(self, url: str, body: Any = None, **options: Any) -> Any:
        """Call `fetch_json` with a short timeout, for metadata requests."""
        extensions = {"max_timeout_s": _METADATA_TIMEOUT_S}
        return self.fetch_json(url, body, extensions=extensions, **options)

    @contextmanager
    def open_stream_scope(self) -> Iterator[None]:
        """Treat this thread's requests as streams, and close their responses on exit."""
        with ExitStack() as self._thread_local.stream_scope:
            try:
                yield
            finally:
                self._thread_local.stream_scope = None

    @property
    def client(self) -> "httpx2.Client":
        with self._client_lock:
            self._client = self._client or self._create_client()
            return self._client

    def _create_client(self) -> "httpx2.Client":
        import httpx2

        self.require_key()
        proxy = weakref.proxy(self)  # A strong reference would form a cycle.
        hooks: dict[str, list[Callable[..., None]]] = {
            "request": [lambda request: proxy._prepare_request(request)],
            "response": [lambda response: proxy._check_response(response)],
        }
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=self.concurrency)
        try:
            # An explicit transport skips the environment's proxy, but keeps its certificates.
            transport = httpx2.HTTPTransport(limits=limits) if self._is_loopback else None
            client = httpx2.Client(event_hooks=hooks, limits=limits, transport=transport)
        except ImportError:
            raise InputError(
                "The environment sets a SOCKS proxy, which requires the socksio package. "
                "Install it, or unset ALL_PROXY, HTTPS_PROXY and HTTP_PROXY."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot load the TLS certificates ({error.strerror}). "
                "Check SSL_CERT_FILE and SSL_CERT_DIR."
            ) from None
        except (ValueError, httpx2.InvalidURL):  # The message may contain the proxy's password.
            raise InputError(
                "The environment's proxy is not an http, https or socks5 URL. "
                "Check ALL_PROXY, HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
            ) from None
        # An SDK's reference cycles may keep the client alive, so close its sockets explicitly.
        weakref.finalize(self, client.close).atexit = False
        return client

    @property
    def _basic_auth(self) -> str:
        credentials = ":".join(self._userinfo).encode()
        return base64.b64encode(credentials).decode() if any(self._userinfo) else ""

    def _prepare_request(self, request: "httpx2.Request") -> None:
        for name, value in list(request.headers.items()):
            is_allowed = self._uses_environment_headers or _ALLOWED_HEADERS.fullmatch(name)
            if PLACEHOLDER_KEY in value or not is_allowed:
                del request.headers[name]
        for name in self.provider.key_headers if self._key else ():
            request.headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
        if self._basic_auth:
            request.headers["authorization"] = f"Basic {self._basic_auth}"
        request.headers.update(self._headers)
        request.extensions["trace"] = RequestCanceler()
        if self._query:
            request.url = request.url.copy_merge_params(dict(self._query))
        # A stream may be queued behind its batch. The scheduler enforces the exact timeout.
        is_stream = getattr(self._thread_local, "stream_scope", None)
        timeout_s = self.timeout_s * (self.concurrency + 1 if is_stream else 1)
        timeout_s = min(timeout_s, request.extensions.get("max_timeout_s", timeout_s))
        timeouts = dict.fromkeys(("read", "write", "pool"), timeout_s)
        request.extensions["timeout"] = timeouts | {"connect": min(timeout_s, _CONNECT_TIMEOUT_S)}

    def _check_response(self, response: "httpx2.Response") -> None:
        request = response.request  # Only its path is logged: the query may contain a secret.
        logger.debug("%s %s: HTTP %d", request.method, request.url.path, response.status_code)
        if stream_scope := getattr(self._thread_local, "stream_scope", None):
            stream_scope.callback(response.close)
        response.stream = define_bounded_stream()(response)
        # Redirects raise too: following one would send the key and the text to another host.
        if not response.is_success:
            body = response.read().decode(errors="replace")
            raise HTTPStatusError(response.status_code, body, response.headers)


def _validate_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return `headers` with lower-case names. Errors quote none, since any may be a key."""
    if isinstance(headers, Mapping) and all(
        isinstance(name, str)
        and isinstance(value, str)
        and _HEADER_NAME.fullmatch(name.lower())
        and re.fullmatch(r"[ -~]*", value)
        for name, value in headers.items()
    ):
        return {name.lower(): value.strip() for name, value in headers.items()}
    raise InputError(
        "`headers` must map HTTP header names to printable ASCII strings, and cannot set Host, "
        "Content-Length or Transfer-Encoding."
    )


def _add_default_scheme(url: str) -> str:
    """Add http:// for loopback hosts and non-HTTPS ports, and https:// for other hosts."""
    if "://" in url:
        return url
    parts = urlsplit(f"//{url}")
    uses_http = parts.port not in (None, 443) or _LOOPBACK.fullmatch(parts.hostname or "")
    return f"{'http' if uses_http else 'https'}://{url}"
