"""The preflight rules."""

# The ids are public: people ignore rules by them.
RULES = {
    "hook-need-missing": "A hook's ServiceAccount, Secret or ConfigMap is not in the release or the cluster.",
    "hook-need-late": "A pre-install hook needs a regular object, which Helm creates after it.",
    "hook-need-gone": "What a hook needs has been deleted by the time it runs.",
    "hook-not-repeatable": "A pre-delete hook uses an account that an interrupted uninstall deletes.",
    "hook-order": "A hook runs before another hook that it needs.",
    "hook-verbs": "A hook runs a kubectl command that its account's RBAC does not cover.",
    "hook-no-ttl": "A hook Job stays for ever once it has finished.",
    "hook-delete-policy": "A hook's leftover makes its next run fail.",
    "binding-role-missing": "A binding names a role that does not exist.",
    "binding-account-missing": "A hook binding names a ServiceAccount that does not exist.",
    "binding-invalid": "A binding lacks a name or a namespace, so the API server rejects it.",
}
