-- Replies with one view of the fleet.

local views = {}

function views.offers()
  local workers = {}
  for worker_id, offer in hash_items(OFFERS) do
    workers[#workers + 1] = { offer, redis.call('HGET', PROBLEMS, worker_id) }
  end
  return workers
end

function views.lastOffer(request)
  return redis.call('HGET', LAST_OFFERS, request.queue)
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
