name: pruneguard diff
description: Say in a pull request what merging it would delete from the clusters that Flux or Argo CD deploys to.

inputs:
  path:
    description: Each cluster's entry folder, such as clusters/prod, one on each line.
    required: true
  base:
    description: The revision that the change is merged into.
    default: origin/${{ github.base_ref }}
  arguments:
    description: Further arguments for `pruneguard diff`, one on each line.
    default: ""
  fetch:
    description: Whether to fetch charts and remote bases. Charts are cached between runs.
    default: "true"
  comment:
    description: Whether to keep the report in a comment on the pull request.
    default: "true"
  sarif:
    description: A file to write the findings to as SARIF.
    default: ""
  token:
    description: "A token with `pull-requests: write`, for the comment."
    default: ${{ github.token }}

outputs:
  status:
    description: The exit status of `pruneguard diff`.
    value: ${{ steps.diff.outputs.status }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install pruneguard
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: bash "$GITHUB_ACTION_PATH/../install.sh" "$PYTHON" "$RUNNER_TEMP/pruneguard"
    - uses: azure/setup-helm@v4
      with:
        version: v4.2.0
    - uses: actions/cache@v4
      if: inputs.fetch == 'true'
      with:
        path: ${{ runner.temp }}/cache/pruneguard/charts
        # An entry is never updated, so each commit saves its own, and starts from the latest.
        key: pruneguard-charts-${{ github.sha }}
        restore-keys: pruneguard-charts-
    - id: diff
      name: Predict the merge
      shell: bash
      env:
        XDG_CACHE_HOME: ${{ runner.temp }}/cache
        FETCH: ${{ inputs.fetch }}
        ENTRIES: ${{ inputs.path }}
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
        SARIF: ${{ inputs.sarif }}
        COMMENT: ${{ inputs.comment }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
      run: PATH="$RUNNER_TEMP/pruneguard/bin:$PATH" bash "$GITHUB_ACTION_PATH/report.sh"
