-- Ends a call with its attempt's result, if the attempt still holds the claim.

return each_request(function(request)
  local run, job = held_job(request)
  if not job then
    redis.call('SREM', run_key(request.runId, 'stopping'), request.token)
    return 'fenced'
  end
  local landed = request.result.landed
  if landed then
    -- The edit counts from here on, wherever a worker dies, and so lands exactly once.
    if landed.parent ~= run.head then
      return 'moved'
    end
    run.head = landed.commit
  end
  note_folder(run, request.folder)
  record_usage(run, job, request.result.usage)
  extend_journal(run, job, request.journal)
  end_call(run, job, request.result, true)
  move_on(run)
end)
