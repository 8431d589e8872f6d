"""A model behind an OpenAI-style HTTP API: its connection, key, price and limits."""

from __future__ import annotations

import hashlib
import os
import re
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import orjson

from evalkit.core.cells import is_number
from evalkit.core.errors import EvalkitError, InputError
from evalkit.core.messages import Json, Request, Tokens
from evalkit.models.base import NO_KEY, Model
from evalkit.models.faults import Response, diagnose, reported_limits
from evalkit.models.prices import listed_cost, read_price
from evalkit.models.replies import read_json

if TYPE_CHECKING:
    from evalkit.models.transport import SdkTransport

_CLIENT_OPTIONS = (
    *("default_headers", "default_query", "http_client", "organization", "project"),
    *("azure_endpoint", "azure_ad_token", "api_version"),
)
# Other libraries' names for the address and the key. As request parameters, they would send both to OpenAI.
_MISNAMED = re.compile(r"(openai_)?(api_?(base|key|url)|base_?url|url|endpoint|host|key)", re.IGNORECASE)


@dataclass(eq=False)
class Endpoint:
    """What this process has learnt about one address, account and model.

    Attributes:
        limits: The reported allowance a minute, by unit.
        refused: The parameters of ours that it does not take, by the settings that they were sent with. GPT-6, for
            one, takes `logprobs` only with reasoning off.
    """

    id: str
    limits: dict[str, float] = field(default_factory=dict)
    refused: dict[bytes, set[str | bytes]] = field(default_factory=dict)


_endpoint = cache(Endpoint)


class RemoteModel(Model):
    """The base of models that are called over HTTP. `answer` makes one attempt, and may raise `Fault`.

    Attributes:
        settings: Its address, name and parameters: the part of a request's identity that never changes.
    """

    path: ClassVar[str]
    batchable: ClassVar[bool] = False

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        price: tuple[float, float] | None = None,
        rpm: float | None = None,
        tpm: float | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        **request_params: Any,
    ) -> None:
        if not isinstance(model, str) or not model:
            raise InputError(f'The model must be a name, such as "gpt-6-luna", not {model!r}.')
        limits = {"rpm": rpm, "tpm": tpm, "concurrency": concurrency, "timeout": timeout}
        for name, value in limits.items():
            if value is not None and not (is_number(value) and value > 0):
                raise InputError(f"{name} must be a positive number, not {value!r}. Leave it out to have it found.")
        self.name, self.rpm, self.tpm, self.concurrency, self.timeout = model, rpm, tpm, concurrency, timeout
        self._price = read_price(price)
        headers, query = request_params.pop("extra_headers", None) or {}, request_params.pop("extra_query", None) or {}
        self.params = _read_params(request_params)
        self.transport = _connect(client, base_url, api_key, headers, query)
        sdk = self.transport.client
        self.url = str(sdk.base_url.copy_with(username=None, password=None, query=None))
        self.settings = orjson.dumps(
            [self.url, self.path, model, self.params, *self.transport.routing], option=orjson.OPT_SORT_KEYS
        )
        self._portable = client is None and not (headers or query or sdk.base_url.userinfo or sdk.base_url.query)
        self._own_key: str | None = None  # its digest, or NO_KEY for a placeholder
        if api_key and _digest(api_key) != _digest(os.environ.get("OPENAI_API_KEY", "")):
            self._own_key = _digest(api_key) if self.transport.keys else NO_KEY

    @cached_property
    def transport(self) -> SdkTransport:
        """An unpickled model connects at first use, so a Ray worker, which sends nothing, never loads the SDK."""
        # The environment's key may be another provider's, and must not go to this one.
        if self._own_key not in (None, NO_KEY, _digest(os.environ.get("OPENAI_API_KEY", ""))):
            raise InputError(f"{self!r} lost its api_key= on the way to this process. Build the model here.")
        return _connect(None, self.url, NO_KEY if self._own_key == NO_KEY else None, {}, {})

    @cached_property
    def endpoint(self) -> Endpoint:
        sdk = self.transport.client
        account = repr((self.url, self.name, self.path, sdk.api_key, sdk.organization, sdk.project))
        return _endpoint(_digest(account))

    @property
    def refused(self) -> set[str | bytes]:
        return self.endpoint.refused.setdefault(self.settings, set())

    @abstractmethod
    def body(self, request: Request) -> Json:
        """What is sent."""

    @abstractmethod
    def accept(self, response: Response, request: Request) -> bytes:
        """The raw reply, if the response holds an answer. Otherwise raise what `diagnosis` gives."""

    @property
    def max_tokens(self) -> int | None:
        """The cap on output tokens that the user set."""
        return self.params.get("max_completion_tokens") or self.params.get("max_tokens")

    @property
    def batch_discount(self) -> float:
        """What a call costs through the Batch API, as a share of `cost`. The flex tier is listed at half already."""
        return 1.0 if self.params.get("service_tier") == "flex" and not self._price else 0.5

    def check_key(self) -> None:
        """Raise if nothing can be sent for want of a key. An estimate needs none."""
        if self.transport.client.api_key == NO_KEY and "//api.openai.com/" in self.url:
            raise InputError(
                "OpenAI needs a key: set OPENAI_API_KEY or pass api_key=. For another server, pass base_url=."
            )

    async def answer(self, request: Request) -> bytes:
        response = await self.transport.post(self.path, self.body(request))
        if response.status == 429 or not self.endpoint.limits:
            self.endpoint.limits.update(reported_limits(response.headers))
        return self.accept(response, request)

    def diagnosis(self, response: Response, prompt: str = "") -> EvalkitError:
        """What an error response means. Servers may quote the key, so it is taken out."""
        value = read_json(response.body)  # written anew, since an escape such as `\/` would disguise the key
        body = response.body if value is None else orjson.dumps(value)
        text = self.transport.redacted(body.decode(errors="replace"))
        return diagnose(response.status, response.headers, text, prompt)

    def raw(self, answer: Any) -> bytes:
        """An answer as it is cached: without the key, which a gateway may echo."""
        raw = orjson.dumps(answer)
        for key in self.transport.keys:
            raw = raw.replace(key, b"***")
        return raw

    def cost(self, tokens: Tokens | None) -> float | None:
        if tokens is None:
            return None
        if self._price:
            return self._price.of(tokens)
        return listed_cost(self.name, tokens, url=self.url, service_tier=self.params.get("service_tier"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, base_url={self.url!r})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> Json:
        """Pickle without the key."""
        self.check_portable()
        return {name: value for name, value in vars(self).items() if name not in ("transport", "endpoint")}

    def check_portable(self) -> None:
        if not self._portable:
            raise InputError(
                f"{self!r} has a client, headers or a URL that may hold a key, so it cannot be sent to another "
                "process. Give it only a plain base_url and an api_key."
            )

    def connect(self, api_key: str | None) -> None:
        """Give an unpickled model its key."""
        self.transport = _connect(None, self.url, api_key, {}, {})


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode()).hexdigest()


def _connect(*arguments: Any) -> SdkTransport:
    from evalkit.models.transport import connect  # the SDK takes most of a second to import

    return connect(*arguments)


def _read_params(given: Json) -> Json:
    """The user's request parameters as plain JSON. `None` means unset, because servers reject some nulls."""
    if misnamed := next(filter(_MISNAMED.fullmatch, given), None):
        raise InputError(f"There is no option {misnamed!r}. The server is base_url=, and the key is api_key=.")
    params = {name: value for name, value in {**given, **(given.get("extra_body") or {})}.items() if value is not None}
    params.pop("extra_body", None)
    if "max_retries" in params:
        raise InputError("evalkit retries by itself, and stops on what no retry can mend. Leave max_retries out.")
    if options := [name for name in _CLIENT_OPTIONS if name in params]:
        raise InputError(f"{options[0]!r} is an option of the openai client, not of a request. Pass client= instead.")
    if ours := [name for name in ("messages", "stream", "n") if params.get(name)]:
        raise InputError(f"evalkit manages {ours[0]!r} itself, so leave it out. For several samples, use votes=.")
    try:
        return dict(orjson.loads(orjson.dumps(params, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)))
    except TypeError as error:
        raise InputError(f"Request parameters must be plain JSON values: {error}.") from None
