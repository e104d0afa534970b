import pytest

from webhook.graph.index import Index
from webhook.graph.refs import Ref


@pytest.mark.parametrize("count", [1, 2, 8, 9, 30])
def test_a_key_keeps_its_refs_once_each_and_in_order_however_many_they_are(count):
    index, refs = Index(), [Ref("Secret", "tenant", f"secret-{n}") for n in range(count)]
    for ref in refs + refs:
        index.add("key", ref)
    index.discard("key", Ref("Secret", "tenant", "never-added"))

    while refs:
        assert index.get("key") == tuple(refs)
        index.discard("key", refs.pop(len(refs) // 2))

    assert index.entries == {}
