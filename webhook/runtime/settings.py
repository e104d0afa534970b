"""The server's settings. Each is a flag of `pruneguard serve` and a PRUNEGUARD_* variable."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from webhook.cluster.watch import WATCH_SECONDS
from webhook.graph.kept_volumes import KEEP_SECONDS, MAX_KEEP_SECONDS
from webhook.graph.names import DEFAULT_OWN_NAMESPACE
from webhook.graph.records import DEFER_LIMIT_SECONDS


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `HOST:PORT` or `[IPv6]:PORT`. An empty host means every IPv4 address."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"{address!r} is not HOST:PORT")
    return host.strip("[]") or "0.0.0.0", int(port)


def _address(address: str) -> str:
    split_address(address)
    return address


def _https(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" or not parts.hostname or parts.port == 0 or parts.query or parts.username:
        raise ValueError(f"{url!r} is not a URL such as https://host:8443")
    return url.rstrip("/")


Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")]


class Settings(BaseSettings):
    """The validated settings. `pruneguard serve --help` and docs/configuration.md describe each."""

    model_config = SettingsConfigDict(env_prefix="PRUNEGUARD_", env_ignore_empty=True, frozen=True)

    kubeconfig: Path | None = None
    listen: Annotated[str, AfterValidator(_address)] = "0.0.0.0:8443"
    namespace: Name = DEFAULT_OWN_NAMESPACE
    audit_only: bool = False
    profiles: Path | None = None
    register_url: Annotated[str, AfterValidator(_https)] | None = None
    failure_policy: Literal["Ignore", "Fail"] = "Ignore"
    review_seconds: float = Field(default=2.0, gt=0, le=25)
    watch_seconds: int = Field(default=WATCH_SECONDS, ge=2)
    shutdown_seconds: float = Field(default=0, ge=0)
    defer: bool = True
    defer_only_enforced: bool = False
    defer_warn_seconds: float = Field(default=600, gt=0)
    defer_limit_seconds: float = Field(default=DEFER_LIMIT_SECONDS, gt=0)
    hook_ttl_seconds: int = Field(default=604800, ge=0, lt=2**31)
    hook_deadline_seconds: int = Field(default=1800, gt=0, lt=2**31)
    keep_volumes_seconds: int = Field(default=KEEP_SECONDS, ge=0, le=MAX_KEEP_SECONDS)
    policy_reports: bool = True
    owner_config_map: Name | None = None
    external_certificate: bool = False
    ca_secret: Name | None = None
    lease_seconds: int = Field(default=15, ge=2)

    @property
    def keeps_volumes(self) -> bool:
        return self.keep_volumes_seconds > 0 and not self.audit_only
