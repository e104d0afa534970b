#!/usr/bin/env bash
# Runs `pruneguard diff`, puts its report into the job's summary and one comment, and exits with its status.
set -euo pipefail

mapfile -t entries < <(grep . <<<"$ENTRIES")
command=(pruneguard diff "${entries[@]}" --base "$BASE")
[[ $FETCH != true ]] || command+=(--fetch)
while IFS= read -r argument; do
  [[ -z $argument ]] || command+=("$argument")
done <<<"$ARGUMENTS"

# Each list of entry folders has a comment of its own, which a later run finds by this line.
marker="<!-- pruneguard $(printf '%s\n' "${entries[@]}" | git hash-object --stdin) -->"
report=$(mktemp)
status=0
echo "$marker" >"$report"
"${command[@]}" --output markdown >>"$report" || status=$?
if [[ $(wc -l <"$report") -eq 1 ]]; then
  # The comment of an earlier push must not stand for this one.
  echo "### pruneguard could not tell what merging deletes. The job's log says why." >>"$report"
  status=2
elif [[ -n $SARIF ]]; then
  "${command[@]}" --output sarif >"$SARIF" || [[ -s $SARIF ]]
fi
cat "$report" >>"$GITHUB_STEP_SUMMARY"
echo "status=$status" >>"$GITHUB_OUTPUT"

comment() {
  local issues="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues" author ids
  # Anyone can write the marker, and could rewrite the report if it went into their comment.
  author=$(gh api "$GITHUB_GRAPHQL_URL" --raw-field 'query={viewer{login}}' --jq .data.viewer.login) || return
  ids=$(AUTHOR=$author MARKER=$marker gh api --paginate "$issues/$PULL_REQUEST/comments" \
    --jq '.[] | select(.user.login == env.AUTHOR and (.body | startswith(env.MARKER))) | .id') || return
  if [[ -n $ids ]]; then
    gh api --silent --method PATCH "$issues/comments/${ids%%$'\n'*}" --field "body=@$report"
  else
    gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field "body=@$report"
  fi
}

if [[ $COMMENT == true && -n $PULL_REQUEST ]]; then
  # A pull request from a fork gets a token that cannot write.
  comment || echo "::warning::pruneguard could not comment. Its report is in the job's summary."
fi
exit "$status"
