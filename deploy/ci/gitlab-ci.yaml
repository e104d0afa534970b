# An example for a GitOps repository's .gitlab-ci.yml. Set the first three variables.
pruneguard:
  image: condaforge/miniforge3
  variables:
    PRUNEGUARD_REPOSITORY: https://git.example.com/pruneguard.git
    PRUNEGUARD_REF: main
    ENTRIES: |
      clusters/prod
      clusters/staging
    GIT_DEPTH: "0"
    XDG_CACHE_HOME: $CI_PROJECT_DIR/.cache
  cache:
    key: pruneguard-charts
    paths: [.cache/pruneguard/charts]
    when: always
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - mamba install --yes --quiet git curl kustomize=5.8.1 flux=2.8.8 kubernetes-helm=4.2.0
    - tools=$(mktemp -d)
    - git clone --quiet --depth 1 --branch "$PRUNEGUARD_REF" "$PRUNEGUARD_REPOSITORY" "$tools/source"
    - bash "$tools/source/deploy/ci/install.sh" python "$tools/venv"
    - export PATH="$tools/venv/bin:$PATH"
  script:
    # The target branch as it is now: it may have gained something since the merge request branched off.
    - git fetch --quiet origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - mapfile -t entries < <(grep . <<<"$ENTRIES")
    - pruneguard diff "${entries[@]}" --base FETCH_HEAD --fetch --output markdown > pruneguard.md
  # For a comment too, set PRUNEGUARD_TOKEN to a project access token with the scope `api`.
  after_script:
    - |
      if [ -n "$PRUNEGUARD_TOKEN" ] && [ -s pruneguard.md ]; then
        curl --fail --silent --show-error --output /dev/null --header "PRIVATE-TOKEN: $PRUNEGUARD_TOKEN" \
          --data-urlencode body@pruneguard.md \
          "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      fi
  artifacts:
    when: always
    expose_as: pruneguard
    paths: [pruneguard.md]
