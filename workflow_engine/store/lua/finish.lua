-- Ends a call with its attempt's result, if the attempt still holds the claim.

return each_request(function(request)
  local run, job = held_job(request)
  if not job then
    redis.call('SREM', run_key(request.runId, 'stopping'), request.token)
    return
  end
  record_usage(run, job, request.usage)
  if request.transcript then
    redis.call('HSET', run_key(run.runId, 'transcripts'), job.seq, request.transcript)
  end
  end_call(run, job, request.ending)
  move_on(run)
  return 1
end)
