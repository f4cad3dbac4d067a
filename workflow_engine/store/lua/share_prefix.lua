-- Says that a call is about to send a shared prefix, or with `hasBegun` that its response has begun.
-- Replies with 'lead' or 'cached'; or else with how many ms more the call should wait for the leader.

local MAX_HOLD = 5000
local LIFETIME = 300000 -- of an entry in a vendor's cache, since its last use
local HOUR = 3600000 -- both of those, for requests that go in batches

local function take_part(run, job, prefix, is_batched)
  if not prefix.leader then
    return 'cached'
  end
  local leader = get_job(run, prefix.leader)
  if leader and (leader.state == 'running' or is_batched) and leader.seq ~= job.seq then
    return math.max(prefix.heldUntil - now, 0)
  end
  prefix.leader = job.seq
  return 'lead'
end

return each_held_job(function(request, run, job)
  local prefix = get_prefix(run, request.prefix)
  if not prefix or now > prefix.usedAt + (request.isBatched and HOUR or LIFETIME) then
    prefix = { leader = job.seq, heldUntil = now + (request.isBatched and HOUR or MAX_HOLD), usedAt = now }
  end
  if request.hasBegun and prefix.leader then
    release_followers(run, prefix.leader)
    prefix.leader = nil
  end
  local reply = take_part(run, job, prefix, request.isBatched)
  prefix.usedAt = now
  set_json(run_key(run.runId, 'prefixes'), request.prefix, prefix)
  return reply
end)
