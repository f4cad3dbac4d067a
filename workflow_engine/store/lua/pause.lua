-- Pauses a run. Its calls are parked as they are next claimed. Replies with whether it is paused.

return each_request(function(request)
  local run = edit_run(request.runId)
  if run and not run.stopReason then
    run.isPaused = true
    for _, child in ipairs(going_children(run)) do
      child.isPaused = not child.stopReason or nil
    end
    return 1
  end
end)
