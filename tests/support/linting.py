"""Linting plain data, and one small chart as text."""

import yaml

from webhook.lint.reading import read_manifests
from webhook.lint.releases import Release
from webhook.lint.report import check_release
from webhook.profiles.catalog import Catalog

# The Job's weight, on line 17, puts it before its account.
CHART = """\
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cleanup
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "-1"
---
# Source: shop/templates/cleanup.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: cleanup
  annotations:
    note: café
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "-5"
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: cleanup
"""
CLEAN_CHART = CHART.replace('"-5"', '"5"')


def file_of(*bodies, name="chart.yaml"):
    """These objects as one file that `lint` has read."""
    return read_manifests(name, yaml.safe_dump_all(bodies).encode())


def report_on(file, namespace="shop", catalog=None):
    return check_release(Release([file]), catalog or Catalog(), namespace, ())


def findings_on(*bodies, catalog=None):
    """What `lint` finds in one release of these objects."""
    return report_on(file_of(*bodies), catalog=catalog).findings
