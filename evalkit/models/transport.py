"""Sending one request: a body goes in, and a status, headers and bytes come out."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import hashlib
import inspect
import os
import re
import threading
import urllib.request
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import aiohttp
import httpx2
import openai
import orjson

from evalkit.core.errors import InputError, RunStopped
from evalkit.core.keys import LONG_KEY, SHORTEST_KEY, hide
from evalkit.core.messages import Json
from evalkit.models.base import NO_KEY
from evalkit.models.faults import Fault, Response

_CONNECT_SECONDS = 5.0
_SDK_HEADERS = ("X-Stainless", "Accept", "Content-Type", "User-Agent", "OpenAI-Organization", "OpenAI-Project")
# The names that stay out of the cache key. A change here loses users' cached answers, so it is not that of `core.keys`.
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|sig|password", re.I)
_PORTKEY_ROUTE = re.compile(r"x-portkey-(config|provider|virtual-key|custom-host|azure-(resource|deployment))", re.I)
_first_used_by: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # a process, by HTTP client
_sessions: dict[tuple[asyncio.AbstractEventLoop, str], aiohttp.ClientSession] = {}


class SdkTransport:
    """Sends through an `openai` client, sync or async, with the SDK's own retries off.

    Attributes:
        routing: Hashes of the headers and query parameters that are not credentials. A gateway may pick its model
            by them, so they belong to the cache key.
        keys: The credentials, as they would stand in JSON.
    """

    def __init__(self, client: Any, headers: Mapping[str, str], query: Mapping[str, str], *, is_ours: bool) -> None:
        self.client, self._is_ours = client, is_ours
        timeout = openai.Timeout(None, connect=_CONNECT_SECONDS)
        self._options: Json = {"max_retries": 0, "timeout": timeout, "headers": headers, "params": query}
        url = client.base_url
        given = {**client.default_headers, **client.default_query, **url.params, **headers, **query}
        own = {
            name: value for name, value in given.items() if isinstance(value, str) and not name.startswith(_SDK_HEADERS)
        }
        self._secrets = _secrets_in([client.api_key, url.password, *own.values()])
        credentials = [value for name, value in own.items() if _CREDENTIAL.search(name)]
        keys = _secrets_in([client.api_key, url.password, *credentials])
        for key in keys:
            hide(key)  # the user's own code may hold the same key, and quote it in an error
        self.keys = [orjson.dumps(key)[1:-1] for key in keys if len(key) >= LONG_KEY]
        routes = sorted(
            item for item in own.items() if _PORTKEY_ROUTE.match(item[0]) or not _CREDENTIAL.search(item[0])
        )
        self.routing = [hashlib.sha256(repr(route).encode()).hexdigest() for route in routes]

    async def post(self, path: str, body: Json) -> Response:
        return await self.call("post", path, body=body)

    async def call(self, method: str, path: str, options: Json | None = None, **arguments: Any) -> Response:
        """Any request of the API. A failure to get a response raises `Fault`; an error status does not."""
        send = getattr(self._usable_client(), method)
        more = {name: {**self._options[name], **value} for name, value in (options or {}).items()}
        arguments |= {"cast_to": httpx2.Response, "options": self._options | more}
        try:
            if inspect.iscoroutinefunction(send):
                response = await send(path, **arguments)
            else:
                response = await _in_thread(lambda: send(path, **arguments))
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIConnectionError, RuntimeError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, RuntimeError) and "event loop" in str(cause).lower():
                raise RunStopped(
                    "This async client has been used on another event loop. Give evalkit one of its own, or a sync one."
                ) from None
            if isinstance(error, RuntimeError):
                raise
            never_sent = type(cause).__name__.startswith(("Connect", "Proxy", "Unsupported"))
            raise self._no_response(cause, never_sent) from None
        return Response(response.status_code, response.headers, response.content)

    def redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _usable_client(self) -> Any:
        """A forked child shares its parent's open sockets, and would read the replies meant for other processes."""
        if _first_used_by.setdefault(getattr(self.client, "_client", self.client), os.getpid()) != os.getpid():
            if not self._is_ours:
                raise RunStopped(
                    "This client was used before the process forked, so replies could be mixed up. "
                    "Build the client and its model in each worker."
                )
            self.client = _default_client(str(self.client.base_url), self.client.api_key)
        return self.client

    def _no_response(self, cause: BaseException, never_sent: bool) -> Fault:
        return Fault("unreachable" if never_sent else "lost", self.redacted(f"{type(cause).__name__}: {cause}"))


class DirectTransport(SdkTransport):
    """Posts with aiohttp to the SDK's URL with the SDK's headers, for a quarter of the SDK's CPU time."""

    def __init__(self, client: Any, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        super().__init__(client, headers, query, is_ours=True)
        merged = {**client.default_headers, **client.auth_headers, **headers}
        self._headers = {
            name: value
            for name, value in merged.items()
            if isinstance(value, str) and not name.startswith("X-Stainless")
        }
        self._root, self._scheme = str(client.base_url).rstrip("/"), client.base_url.scheme

    @staticmethod
    def suits(client: Any, query: Mapping[str, str]) -> bool:
        """Anything but a plain URL with no proxy in between is left to the SDK."""
        url = client.base_url
        proxied = {url.scheme, "all"} & urllib.request.getproxies().keys() and not urllib.request.proxy_bypass(url.host)
        return not (proxied or query or url.query or url.userinfo)

    async def post(self, path: str, body: Json) -> Response:
        data = orjson.dumps(body)
        try:
            async with _session(self._scheme).post(self._root + path, data=data, headers=self._headers) as response:
                return Response(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise self._no_response(error, never_sent) from None


def connect(
    client: Any, base_url: str | None, api_key: str | None, headers: Mapping[str, str], query: Mapping[str, str]
) -> SdkTransport:
    """The user's own client as it is, or else the quickest way to `base_url`."""
    is_ours = client is None
    if is_ours:
        client = _default_client(base_url, api_key)
        if DirectTransport.suits(client, query):
            return DirectTransport(client, headers, query)
    elif base_url or api_key or not hasattr(client, "post"):
        raise InputError("client= takes an openai client, which holds its own base_url and api_key.")
    return SdkTransport(client, headers, query, is_ours=is_ours)


def _default_client(base_url: str | None, api_key: str | None) -> openai.AsyncOpenAI:
    if not isinstance(api_key or "", str):
        raise InputError(f"api_key must be text, not a {type(api_key).__name__}. Pass the text that it holds.")
    key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The API key holds a line break or a character outside ASCII. Copy it again.")
    client = openai.AsyncOpenAI(base_url=base_url, api_key=key or NO_KEY, max_retries=0)
    if client.base_url.scheme not in ("http", "https") or not client.base_url.host:
        raise InputError('base_url must begin with http:// or https://, as in "http://localhost:8000/v1".')
    return client


def _secrets_in(values: list[Any]) -> list[str]:
    """Every word that may be a credential, longest first."""
    words = {word for value in values if isinstance(value, str) for word in value.split()}
    return sorted((word for word in words if len(word) >= SHORTEST_KEY), key=len, reverse=True)


def _session(scheme: str) -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if (session := _sessions.get((loop, scheme))) is None:
        # The SDK's trust store, so that a company's own certificates work alike on both paths.
        ssl = httpx2.create_ssl_context() if scheme == "https" else True
        session = _sessions[loop, scheme] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=ssl, keepalive_timeout=4),  # uvicorn hangs up after 5 s
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        atexit.register(_close, session, loop)
    return session


def _close(session: aiohttp.ClientSession, loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.suppress(TimeoutError, RuntimeError):
        asyncio.run_coroutine_threadsafe(session.close(), loop).result(timeout=1)


async def _in_thread(function: Callable[[], Any]) -> Any:
    """A daemon thread for each call: a pool's threads would keep the process alive behind a hung request."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
