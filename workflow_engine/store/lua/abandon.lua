-- Closes an embedded pool whose process is gone: its runs end as interrupted.

return each_request(function(request)
  for run_id, pool in hash_items(ACTIVE) do
    if pool == request.pool then
      local error = request.cause .. '; `wfe resume ' .. run_id .. '` goes on from where it was'
      local outcome = { stopReason = 'error', error = error, interrupted = true, isOrphaned = true }
      stop(edit_run(run_id), outcome)
    end
  end
  for worker_id, info in hash_items(WORKER_INFO) do
    if cjson.decode(info).pool == request.pool then
      remove_worker(worker_id, request.cause, false)
    end
  end
  for _, queue in ipairs(request.queues) do
    redis.call('DEL', queue)
    redis.call('HDEL', QUEUES, queue)
    redis.call('HDEL', LAST_WORKERS, queue)
  end
end)
