-- Ends a call with its attempt's result, if the attempt still holds the claim.

return each_request(function(request)
  local run, job = held_job(request)
  if not job then
    redis.call('SREM', run_key(request.runId, 'stopping'), request.token)
    return 'fenced'
  end
  local landed, folder = request.result.landed, request.folder
  if landed then
    -- The edit counts from here on, wherever a worker dies, and so lands exactly once.
    if landed.parent ~= run.head then
      return 'moved'
    end
    run.head = landed.commit
  end
  if folder and folder.time >= (run.folder and run.folder.time or 0) then
    run.folder = folder
  end
  record_usage(run, job, request.result.usage)
  if request.transcript then
    redis.call('HSET', run_key(run.runId, 'transcripts'), job.seq, request.transcript)
  end
  end_call(run, job, request.result, true)
  move_on(run)
end)
