"""A commit may rename or recreate an operator, but may not take it away from its resources."""

from lab import verdicts
from lab.scenarios.objects import exists, live
from lab.scenarios.operators.applied_operator import applied_operator, set_mode
from lab.standins.kustomize import GROUP
from lab.standins.metadata import marked
from tests.e2e.flux.fluxes import with_stand_in


@with_stand_in("1.9")
def test_an_operator_is_renamed_and_forced_and_is_held_when_it_is_dropped(lab, guard, repo):
    def forced(parts):
        return [*parts[:-1], marked(parts[-1], "annotations", {f"{GROUP}/force": "enabled"})]

    with applied_operator(lab) as acme:
        old, new, last = (acme.controller(repo.namespace) for _ in range(3))
        repo.commit({"root": old})
        tenant = lab.namespace("tenant")
        widget = acme.finalized(tenant)
        set_mode(lab, tenant, "enforce")
        verdicts.wait_for_verdict(lab, old[-1], "warn")

        repo.commit({"root": forced(new)})
        assert (repo.not_ready(), [exists(lab, part) for part in old]) == ({}, [False] * 4)

        uid, spec = live(lab, new[-1])["metadata"]["uid"], new[-1]["spec"]
        spec["selector"]["matchLabels"] = spec["template"]["metadata"]["labels"] = {"app": "other"}
        repo.commit({"root": forced(new)})
        assert (repo.not_ready(), live(lab, new[-1])["metadata"]["uid"] != uid) == ({}, True)

        repo.commit({"root": last})
        repo.commit({"root": []})

        assert all(exists(lab, part) for part in last)
        assert widget["metadata"]["name"] in verdicts.wait_for_event(lab, last[-1], "DeleteDenied")["message"]
