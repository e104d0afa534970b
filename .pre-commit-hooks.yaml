- id: pruneguard-lint
  name: pruneguard lint
  description: Check rendered manifests for hooks that cannot run, and uninstalls that cannot finish.
  entry: pruneguard lint --allow-empty
  language: python
  files: \.(ya?ml|json)$
  # A chart's own files are not manifests until they are rendered.
  exclude: (^|/)templates/
  # Files are checked together, so they must not be shared out among several processes.
  require_serial: true
