"""What deployers would do if a change were merged. Start at `predict.predict`; `report` has what it returns.

Beside plain prunes, it finds these deletes, which are easy to miss in a YAML diff:

- A Namespace or a CRD that is removed takes all that is in it or of it, whatever its marks say. So if a CRD
  leaves Git, every chart is rendered.
- An object that leaves a suspended Kustomization goes once that is resumed. One that leaves the folder of an
  orphaned Kustomization goes too.
- If one commit switches `prune` and removes an object, Flux may prune under either setting.
- If one commit changes a Kustomization's spec and its files, Flux may prune what the old spec with the new
  files lacks. That is reported as a move.
- If a Kustomization whose `deletionPolicy` contradicts its `prune` is removed with a file of its folder, that
  file's objects may go in a race.
- Under `force`, an object is deleted if an immutable field changes, a claim or a database shrinks, or a label
  is invalid. Naming a claim's class or volume for the first time counts too.
- A change that repairs a broken build deletes all that has left it since it last built, up to 10 commits
  back.
- A StatefulSet with `whenScaled: Delete` that loses replicas loses their claims.
- A HelmRelease that gets another release name, namespace or chart name uninstalls the old release. A chart's
  name does not count under `chartNameChangeStrategy: InPlaceUpdate`. A new `targetNamespace` orphans the
  objects whose templates name no namespace.
- An upgrade that changes an immutable field uninstalls the release, under the remediation strategy
  `uninstall`.
- An upgrade deletes an object that the chart turns into a hook, a CRD that it moves to its folder `crds`, and
  a claim that is an upgrade hook under the default `before-hook-creation`. Under Argo CD each sync
  deletes such a claim, also one that is only an install hook.
"""
