"""Keeps the serving certificate and its CA in one Secret, which all replicas share."""

import asyncio
import logging
import time
from base64 import b64decode, b64encode
from urllib.parse import urlsplit

from webhook.cluster.changes import ChangeNotifier
from webhook.cluster.discovery import MUTATING_WEBHOOKS, NAMESPACES, SECRETS, VALIDATING_WEBHOOKS
from webhook.cluster.errors import ClusterError, tolerating
from webhook.controllers.certs import pki
from webhook.controllers.certs.path_secret import PathSecret
from webhook.controllers.certs.pki import Pair, TlsState
from webhook.controllers.registration.webhooks import NAME
from webhook.graph.fields import Json, items, mapping, text
from webhook.runtime.context import Context
from webhook.runtime.loop import on_change
from webhook.runtime.named_objects import NamedObjects
from webhook.telemetry.log import log

SECRET_NAME = "pruneguard-tls"
FORMAT_ANNOTATION = "pruneguard.io/format-version"
FORMAT_VERSION = "1"
# How long a new caBundle must be registered before a certificate of its CA is served. Each API server learns
# of the bundle through a watch of its own.
PUBLISHED_SECONDS = 5
RECHECK_SECONDS = 300


class Certificates:
    """Supplies the certificate to serve and the CAs to register. On the leader, it also renews them.

    The Secret is read through the API, because a mounted one lags by a minute or more.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.settings
        self._hosts = {f"{NAME}.{self._settings.namespace}.svc"}
        if self._settings.register_url:
            self._hosts.add(urlsplit(self._settings.register_url).hostname or "")
        self.path_secret = PathSecret()
        self._changed = ChangeNotifier()
        self._secrets = NamedObjects(
            context, SECRETS, {SECRET_NAME, self._settings.ca_secret or SECRET_NAME}, self._on_secret_change
        )
        self._current = TlsState()  # the last state of the Secret that could be served
        # The CAs that all registered webhooks were last seen to trust, and since when.
        self._published: tuple[tuple[bytes, ...], float] = ((), 0.0)

    @property
    def pair(self) -> Pair:
        assert self._current.serving, "start() comes first"
        return self._current.serving

    @property
    def bundle(self) -> str:
        """The CAs to trust, as a `caBundle`."""
        return b64encode(b"".join(self._current.trusted)).decode()

    async def start(self) -> None:
        """Return once there is a certificate to serve: a stored one, a new one, or an external issuer's."""
        if self._settings.register_url:
            api, name = self._context.api, self._settings.namespace
            with tolerating(409):
                if not await api.get(NAMESPACES, "", name):
                    await api.create(NAMESPACES, {"metadata": {"name": name}})
        await self._secrets.refresh()
        if self._settings.external_certificate:
            await self._wait_for_issuer()
            return
        self._user_authority()  # so that a bad `--ca-secret` fails now, and not at the next renewal
        while not pki.serves(self._current.serving, self._hosts, self._context.clock()):
            await self._advance(self._stored(), published=False)

    async def follow(self) -> None:
        await self._secrets.follow()

    async def rotate(self) -> None:
        """The leader's loop that renews the certificate and the CA, unless an external issuer does."""
        if not self._settings.external_certificate:
            await on_change("certificates", self._changed, self._rotate_once)

    async def _wait_for_issuer(self) -> None:
        if not self._current.serving:
            log("certificate-awaited", logging.WARNING, secret=f"{self._settings.namespace}/{SECRET_NAME}")
        while not self._current.serving:
            await asyncio.sleep(1)
            await self._secrets.refresh()

    def _stored(self) -> TlsState:
        secret = self._secrets.get(SECRET_NAME)
        trusted = pki.read_bundle(_field(secret, "ca.crt"))
        authority = pki.read_pair(trusted[0], _field(secret, "ca.key")) if trusted else None
        return TlsState(trusted, authority, _pair_in(secret))

    def _on_secret_change(self) -> None:
        stored = self._stored()
        if stored.serving and (stored.trusted or self._settings.external_certificate):
            self._current = stored
            self.path_secret.derive_from(stored.serving.key)
            self._context.cache.changed.notify()  # wakes the loop that publishes the bundle
        self._changed.notify()

    def _user_authority(self) -> Pair | None:
        """The CA from `--ca-secret`, if that is set. Raises `ClusterError` if it cannot be used."""
        if not (name := self._settings.ca_secret):
            return None
        secret = self._secrets.get(name)
        pair = _pair_in(secret)
        if secret is None:
            problem = "does not exist"
        elif pair is None:
            problem = "needs a PEM certificate in tls.crt, and its unencrypted key in tls.key"
        elif not pki.is_authority(pair):
            problem = "holds a certificate that is not a CA"
        elif pair.expires <= self._context.clock():
            problem = "holds a CA that has expired"
        else:
            return pair
        raise ClusterError(f"--ca-secret: Secret {self._settings.namespace}/{name} {problem}")

    async def _rotate_once(self) -> float:
        """Take the next step of a renewal, if one is due. Returns the seconds until the next check."""
        old = self._stored()
        if not old.serving or not old.trusted:
            # The Secret is deleted or damaged. Go on serving the current certificate until a new CA is
            # trusted.
            signers = tuple(ca for ca in self._current.trusted if pki.signed_by(self.pair, Pair(ca, b"")))
            old = self._current._replace(authority=None, trusted=signers or self._current.trusted)
        signer = self._user_authority() or old.authority
        waiting = bool(signer and old.serving and not pki.signed_by(old.serving, signer))
        await self._advance(old, published=waiting and await self._is_published(old.trusted))
        return 1 if waiting else RECHECK_SECONDS

    async def _is_published(self, trusted: tuple[bytes, ...]) -> bool:
        """Whether every registered webhook has trusted all these CAs for `PUBLISHED_SECONDS`."""
        for kind in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS):
            for webhook in items(await self._context.api.get(kind, "", NAME), "webhooks"):
                if set(trusted) - set(pki.read_bundle(b64decode(text(webhook, "clientConfig", "caBundle")))):
                    self._published = ((), 0.0)
                    return False
        if self._published[0] != trusted:
            self._published = (trusted, time.monotonic())
        return time.monotonic() - self._published[1] >= PUBLISHED_SECONDS

    async def _advance(self, old: TlsState, *, published: bool) -> None:
        """Write the state that follows `old` to the Secret, if it differs from what is stored."""
        given = self._user_authority()
        new = pki.advance(old, self._hosts, self._context.clock(), published=published, given=given)
        if given:
            new = new._replace(authority=None)  # the user's key stays in the user's Secret
        # If another replica has written first, its certificate is used.
        if new != self._stored() and await self._secrets.write(self._secret_with(new)):
            issued = new.serving != old.serving
            log("certificate-issued" if issued else "ca-bundle-changed", authorities=len(new.trusted))

    def _secret_with(self, material: TlsState) -> Json:
        assert material.serving
        fields = {
            "ca.crt": b"".join(material.trusted),
            "ca.key": material.authority.key if material.authority else b"",
            "tls.crt": material.serving.chain,
            "tls.key": material.serving.key,
        }
        data = {name: b64encode(value).decode() for name, value in fields.items() if value}
        old = self._secrets.get(SECRET_NAME)
        annotations = {FORMAT_ANNOTATION: FORMAT_VERSION, **mapping(old, "metadata", "annotations")}
        if annotations[FORMAT_ANNOTATION] != FORMAT_VERSION:
            raise ClusterError(f"Secret {SECRET_NAME} is of a later release's format, and is left as it is")
        metadata = {
            **mapping(old, "metadata"),
            "name": SECRET_NAME,
            "namespace": self._settings.namespace,
            "annotations": annotations,
            "ownerReferences": self._context.store.owners,
        }
        return {"type": "kubernetes.io/tls", **(old or {}), "metadata": metadata, "data": data}


def _field(secret: Json | None, name: str) -> bytes:
    return b64decode(text(secret, "data", name))


def _pair_in(secret: Json | None) -> Pair | None:
    return pki.read_pair(_field(secret, "tls.crt"), _field(secret, "tls.key"))
