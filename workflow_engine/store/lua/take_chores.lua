-- Leases some of the archive's chores that are due, and replies with the JSON of each.

local LEASE = 30000

return each_request(function(request)
  local chores, lease = {}, now + LEASE
  local latest = request.evenLeased and '+inf' or now
  for i, name in ipairs(redis.call('ZRANGEBYSCORE', ARCHIVE_CHORES, 0, latest, 'LIMIT', 0, request.count)) do
    redis.call('ZADD', ARCHIVE_CHORES, lease, name)
    local run_id, seq = split_job_name(name)
    local chore = { runId = run_id or name, seq = seq, lease = lease }
    if seq then
      chore.length = redis.call('LLEN', journal_key(run_id, seq))
      redis.call('HSET', run_key(run_id, 'run'), 'hasObjects', 1) -- before any is written
    end
    chores[i] = cjson.encode(chore)
  end
  return chores
end)
