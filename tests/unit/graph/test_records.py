"""Records of format version 1, exactly as they are stored. Every later release has to read these."""

import msgspec
import pytest

from webhook.graph.records import Record

SECRET, RELEASE = '["Secret","a","b"]', '["Release.helm.sh","a","web"]'
VERSION_1 = {
    "observation": '"kind":"W.example.com","finalizer":"example.com/f",'
    '"controllers":[{"workload":["Deployment.apps","a","op"],"account":"op","program":"example.com/op"}]',
    "passage": f'"root":["Namespace","","a"],"uid":"1","user":"ana","reason":"dead",'
    f'"covers":{{"2":{SECRET}}},"at":1.5',
    "uninstall": f'"release":{RELEASE},"uid":"1","user":"ana","at":1.5,"pods":[["Pod","a","p"]],'
    '"hooks":[["Job.batch","a","j"]],"podMakers":[["ReplicaSet.apps","a","r"]],"leases":["3"],"enforced":true',
    "deferral": f'"target":{SECRET},"uid":"1","owner":{RELEASE},"release":{RELEASE},"releaseUid":"2",'
    '"user":"ana","at":1.5,"blockers":[["Pod","a","p"]],"propagation":"Foreground","releaseVersion":3,'
    '"kinds":["Pod"]',
    "cancellation": f'"target":{SECRET},"uid":"1","release":{RELEASE},'
    '"outcome":"kept","reason":"why","at":1.5',
    "refusal": f'"target":{SECRET},"uid":"1","source":{RELEASE},"attempt":7,"at":1.5',
}


@pytest.mark.parametrize("kind", VERSION_1)
def test_a_record_opens_whole(kind):
    stored = f'{{"type":"{kind}","version":1,{VERSION_1[kind]}}}'
    again = msgspec.json.encode(msgspec.json.decode(stored, type=Record))
    assert msgspec.json.decode(stored).items() <= msgspec.json.decode(again).items()
