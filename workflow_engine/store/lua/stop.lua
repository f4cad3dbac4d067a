-- Stops a run from outside. It needs no live worker: the ends are written here.
-- Replies with whether the run has settled.

return each_request(function(request)
  local run = edit_run(request.runId)
  if run then
    local script = not run.mustPublish and get_job(run, SCRIPT_JOB)
    if script then -- It may be busy, and so deaf to its ledger.
      script.needsEvent = true
      save_job(run, script)
      revoke_claim(script)
    end
    stop(run, request.outcome)
    return run.endedAt and 1 or 0
  end
end)
