-- Sends the reviews of a file in turn, and checks each answer. Its arguments: the file, and allow or deny.
local requests, uids, threads, position, verdict = {}, {}, {}, 0, nil
wrong, sample = 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body))
    uids[body:match('"uid":"([^"]+)"')] = true
  end
  verdict = args[2]
end

function request()
  position = position % #requests + 1
  return requests[position]
end

local function is_right(body)
  local function has(text) return body:find(text, 1, true) end
  if verdict == "deny" then
    return has('"allowed":false') and has('"code":403')
  end
  -- What pruneguard could not judge is allowed too, but with a warning.
  return has('"allowed":true') and not has('"warnings"')
end

function response(status, _, body)
  if not (status == 200 and uids[body:match('"uid":"([^"]+)"')] and is_right(body)) then
    wrong, sample = wrong + 1, body
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  local failed = errors.connect + errors.read + errors.write + errors.timeout + thread:get("wrong")
  print(string.format(
    "result: %d %d %d %d %d %d %s", summary.requests, failed, summary.duration,
    latency:percentile(50), latency:percentile(99), latency.max, thread:get("sample")
  ))
end
