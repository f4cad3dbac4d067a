-- Replies with one view of the fleet.

local LEASE = 10000 -- as in beat.lua, which cannot remove a dead worker while none is alive

local views = {}

function views.workers()
  local workers = {}
  for worker_id, info in hash_items(WORKER_INFO) do
    if now - get_json(WORKERS, worker_id).beat <= LEASE then
      workers[#workers + 1] = { info, redis.call('HGET', PROBLEMS, worker_id) }
    end
  end
  return workers
end

function views.lastWorker(request)
  return redis.call('HGET', LAST_WORKERS, request.queue)
end

function views.counts()
  return redis.call('HGETALL', FLEET)
end

function views.activePools()
  return redis.call('HVALS', ACTIVE)
end

function views.claims(request)
  return redis.call('HGETALL', worker_key(request.workerId))
end

function views.stopping(request)
  return redis.call('SCARD', run_key(request.runId, 'stopping'))
end

return each_request(function(request)
  return views[request.view](request)
end)
