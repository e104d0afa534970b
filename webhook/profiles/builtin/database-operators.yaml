# Database operators: the objects whose deletion deletes the data, and the fields that keep it.
version: 1
name: database-operators

irreplaceable:
  # CloudNativePG, EDB's edition of it, and Crunchy make the cluster the owner of its claims.
  - kind: [Cluster.postgresql.cnpg.io, Cluster.postgresql.k8s.enterprisedb.io]
    loses: &databases its databases
  - kind: [Database.postgresql.cnpg.io, Database.postgresql.k8s.enterprisedb.io]
    when: {spec.databaseReclaimPolicy: delete}
    unless: &dropped {spec.ensure: absent}
    destroyedWhen: *dropped
    loses: the database
  - kind: PostgresCluster.postgres-operator.crunchydata.com
    unless: {metadata.ownerReferences.0.kind: PerconaPGCluster}  # Percona's fork leaves the claims unowned
    loses: *databases
  # Zalando's operator deletes the claims, unless its own configuration says otherwise.
  - {kind: postgresql.acid.zalan.do, loses: *databases}
  # Percona's operators keep the claims, unless the author has added a finalizer. Older names have no prefix.
  - kind:
      - PerconaPGCluster.pgv2.percona.com
      - PerconaServerMongoDB.psmdb.percona.com
      - PerconaServerMySQL.ps.percona.com
      - PerconaXtraDBCluster.pxc.percona.com
    when:
      metadata.finalizers:
        - contains: percona.com/delete-pvc
        - contains: percona.com/delete-backups
        - contains: percona.com/delete-psmdb-pvc
        - contains: percona.com/delete-mysql-pvc
        - contains: percona.com/delete-pxc-pvc
        - contains: delete-psmdb-pvc
        - contains: delete-pxc-pvc
    loses: *databases
  - kind: Elasticsearch.elasticsearch.k8s.elastic.co
    unless: {spec.volumeClaimDeletePolicy: DeleteOnScaledownOnly}
    loses: its indices

# These operators delete claims that have no owner: after a scale-down, or after the database's own delete.
routines:
  - kind: PersistentVolumeClaim
    reason: a database's operator deletes a claim that it no longer needs
    granted:
      - {verb: update, group: acid.zalan.do, resource: postgresqls/status}
      - {verb: update, group: elasticsearch.k8s.elastic.co, resource: elasticsearches/status}
      - {verb: update, group: pgv2.percona.com, resource: perconapgclusters/status}
      - {verb: update, group: psmdb.percona.com, resource: perconaservermongodbs/status}
      - {verb: update, group: ps.percona.com, resource: perconaservermysqls/status}
      - {verb: update, group: pxc.percona.com, resource: perconaxtradbclusters/status}
