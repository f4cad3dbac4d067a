-- Gives a claim up without a result. If the job is still open, it is queued again.

return each_request(function(request)
  redis.call('SREM', run_key(request.runId, 'stopping'), request.token)
  local run, job = held_job(request)
  if job and job.state == 'running' then
    hand_back(run, job, request.reason, request.isLoss)
  end
end)
