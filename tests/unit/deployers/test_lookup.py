"""Each deployer's module and its profile fit together."""

from webhook.deployers.base import Deployer
from webhook.deployers.lookup import deployer_for
from webhook.graph.refs import Ref
from webhook.profiles.catalog import Catalog


def test_every_deployer_is_found_and_its_kinds_are_roots_in_a_built_in_profile():
    by_kind = {kind: subclass for subclass in Deployer.__subclasses__() for kind in subclass.kinds}

    assert len(by_kind) >= 3
    assert by_kind.keys() <= Catalog().root_kinds
    assert {kind: type(deployer_for(Ref(kind, "a", "b"))) for kind in by_kind} == by_kind
