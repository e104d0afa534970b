# An example for a Flux repository's .gitlab-ci.yml. Set the first two variables.
pruneguard:
  image: condaforge/miniforge3
  variables:
    PRUNEGUARD_REPOSITORY: https://git.example.com/pruneguard.git
    ENTRY: clusters/prod
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - mamba install --yes --quiet git kustomize flux curl
    - pip install --quiet "git+$PRUNEGUARD_REPOSITORY"
  script:
    - pruneguard diff "$ENTRY" --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --output markdown > pruneguard.md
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
