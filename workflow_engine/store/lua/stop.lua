-- Stops a run from outside. It needs no live worker: the ends are written here.
-- Replies with whether the run has settled.

return each_request(function(request)
  local run = edit_run(request.runId)
  if run then
    stop_from_outside(run, request.outcome)
    return run.endedAt and 1 or 0
  end
end)
