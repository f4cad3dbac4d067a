-- Stops a run from outside. It needs no live worker: the ends are written here.

return each_request(function(request)
  local run = edit_run(request.runId)
  if run then
    stop(run, request.outcome)
    return 1
  end
end)
