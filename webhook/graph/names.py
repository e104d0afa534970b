"""The labels and annotations that pruneguard reads and writes."""

from enum import StrEnum

DEFAULT_OWN_NAMESPACE = "pruneguard-system"  # pruneguard's own namespace
MODE = "pruneguard.io/mode"
ALLOW_DELETE = "pruneguard.io/allow-delete"
PROTECT = "pruneguard.io/protect"
CONFIRM_DELETE = "pruneguard.io/confirm-delete"
CONFIRMED_FOR = "pruneguard.io/confirmed-for"
TEARDOWN = "pruneguard.io/teardown"
ORDERED = "ordered"
# `<namespace>/<name>`, stamped on a hook as it is created: Helm leaves no such link itself.
RELEASE_STAMP = "pruneguard.io/release"
# On a HelmRelease whose `disableWait` pruneguard has set: the UID of the release that is being uninstalled.
WAIT_DISABLED_FOR = "pruneguard.io/wait-disabled-for"

HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
HELM_RELEASE_NAME = "meta.helm.sh/release-name"
HELM_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
HELM_RESOURCE_POLICY = "helm.sh/resource-policy"
HELM_RECORD_PREFIX = "sh.helm.release.v1."

# How the API server words one of pruneguard's denials. A deployer quotes that in its status.
DENIAL_MARK = '.pruneguard.io" denied the request'

# Suggested commands have this in place of the reason for `allow-delete` or `confirm-delete`.
REASON_PLACEHOLDER = "<reason>"


def is_placeholder(reason: str) -> bool:
    """Whether a suggested annotation was pasted without a reason being filled in."""
    return reason.strip("\"' ").lower() == REASON_PLACEHOLDER


class Mode(StrEnum):
    """What pruneguard does about an unsafe delete: refuse it, only report it, or nothing."""

    ENFORCE = "enforce"
    AUDIT = "audit"
    OFF = "off"
