"""A watch that asks for history which the API server no longer has."""

import asyncio

from lab.scenarios.chartparts import crd, manifest
from webhook.cluster.api import Api
from webhook.cluster.watch import Watch
from webhook.graph.refs import ApiKind

# The history of a custom kind begins when it is first served.
RELICS = ApiKind("Relic.history.example.com", "v1", "relics", True)


class FallsBehind:
    """A sink that, after the first list, sets its watch back to the cluster's first version."""

    def __init__(self):
        self.watch, self.codes, self.lists, self.recovered = None, [], [], asyncio.Event()

    def put(self, body):
        pass

    remove = put

    def listed(self, present, version):
        self.lists.append(present)
        if len(self.lists) == 1:
            self.watch.version = 1
        else:
            self.recovered.set()

    def failed(self, error):
        self.codes.append(error.code)


def test_it_gets_410_and_lists_again(lab):
    namespace = lab.namespace("history")
    lab.install_crds([crd("Relic", RELICS.group)])
    lab.api.create(manifest(RELICS.api_version, "Relic", "kept", namespace))

    async def follow():
        sink = FallsBehind()
        async with Api.connect(lab.kubeconfig) as api, asyncio.TaskGroup() as group:
            sink.watch = Watch(api, RELICS, sink, namespace)
            running = group.create_task(sink.watch.run())
            await asyncio.wait_for(sink.recovered.wait(), 30)
            running.cancel()
        return sink

    sink = asyncio.run(follow())

    assert 410 in sink.codes
    assert (namespace, "kept") in sink.lists[1]
