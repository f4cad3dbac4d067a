-- A vendor can read a prefix from its cache once the response that wrote it has begun. So of the
-- calls that share one, the first leads, and the rest are parked until then, for a short time.

---@class Prefix
---@field leader? integer the call that is writing it, until its response begins
---@field heldUntil integer
---@field usedAt integer

---@return Prefix
local function get_prefix(run, digest)
  return get_json(run_key(run.runId, 'prefixes'), digest)
end

local function release_followers(run, leader)
  for _, seq in ipairs(redis.call('ZRANGEBYSCORE', run_key(run.runId, 'following'), leader, leader)) do
    wake(run, get_job(run, seq))
  end
end

-- Takes a call that has just been parked for a prefix, whose leader may have been answered, or ended.
local function follow_leader(run, job, digest)
  local prefix = get_prefix(run, digest)
  if prefix and prefix.leader and get_job(run, prefix.leader) then
    redis.call('ZADD', run_key(run.runId, 'following'), prefix.leader, job.seq)
  else
    wake(run, job)
  end
end
