"""The options for hardening a hook: the server's defaults, its Namespace's annotations, then its own."""

import re
from typing import NamedTuple

from webhook.deployers.helm.chart import annotations_of
from webhook.graph.fields import Json, text

HARDEN = "pruneguard.io/harden"
TTL = "pruneguard.io/hook-ttl-seconds"
DEADLINE = "pruneguard.io/hook-deadline-seconds"
DISABLED = "disabled"
MAX_SECONDS = 2**31 - 1  # the TTL is an int32


class HardeningOptions(NamedTuple):
    """The TTL and deadline to give a hook Job, in seconds. None means that it gets none."""

    ttl: int | None
    deadline: int | None
    enabled: bool = True
    problems: tuple[str, ...] = ()  # a warning for each annotation that has a bad value

    def overridden_by(self, body: Json) -> "HardeningOptions":
        """These options, as changed by an object's annotations.

        A bad value is skipped, and noted in `problems`.
        """
        annotations, options = annotations_of(body), self
        where = f"{text(body, 'kind')} {text(body, 'metadata', 'name')}"
        problems = list(self.problems)
        if text(annotations, HARDEN) in ("enabled", DISABLED):
            options = options._replace(enabled=annotations[HARDEN] != DISABLED)
        elif HARDEN in annotations:
            problems.append(f'{HARDEN} on {where} is ignored: it must be "enabled" or "{DISABLED}".')

        def seconds(key: str, least: int, default: int | None) -> int | None:
            value = text(annotations, key)
            if value == DISABLED:
                return None
            if re.fullmatch(r"[0-9]{1,10}", value) and least <= int(value) <= MAX_SECONDS:
                return int(value)
            if key in annotations:
                problems.append(f'{key} on {where} is ignored: it must be {least} or more, or "{DISABLED}".')
            return default

        ttl, deadline = seconds(TTL, 0, self.ttl), seconds(DEADLINE, 1, self.deadline)
        return options._replace(ttl=ttl, deadline=deadline, problems=tuple(problems))
