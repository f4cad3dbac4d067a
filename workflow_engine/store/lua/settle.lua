-- Ends a stopping run whose branch has been published.

return each_request(function(request)
  local run = edit_run(request.runId)
  if run and run.status == 'stopping' and run.open == 0 then
    run.changes = request.changes
    settle(run)
  end
end)
