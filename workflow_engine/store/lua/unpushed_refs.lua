-- Forgets the refs in `pushed`, and replies with the name and commit of each that is still to be
-- pushed, for the run and for those that it resumes.

return each_request(function(request)
  local reply, run_id = {}, request.runId
  while run_id do
    local key = run_key(run_id, 'bundles')
    for _, ref in ipairs(request.pushed) do
      redis.call('HDEL', key, ref)
    end
    for _, field in ipairs(redis.call('HKEYS', key)) do
      if string.sub(field, 1, 5) == 'refs/' then
        reply[#reply + 1] = field
        reply[#reply + 1] = redis.call('HGET', key, field)
      end
    end
    local run = get_json(run_key(run_id, 'run'), 'record')
    run_id = run and run.resumedFrom
  end
  return reply
end)
