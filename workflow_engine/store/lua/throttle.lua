-- Spaces a model's requests across the fleet. Replies with 0 for "go", with the milliseconds
-- until the request's turn, or with minus those for which the model is paused.
-- `pauseMs` pauses it, as after a 429.

return each_request(function(request)
  local limit_id = request.rateLimit.id
  local paused_until = time_of(limit_id, 'pause')
  if request.pauseMs then
    return set_time(limit_id, 'pause', math.max(paused_until, now + request.pauseMs)) or 0
  elseif paused_until > now then
    return -math.ceil(paused_until - now)
  elseif request.hasWaited or request.rateLimit.gapMs == 0 then
    return 0
  end
  local turn = math.max(now, time_of(limit_id, 'request'))
  set_time(limit_id, 'request', turn + request.rateLimit.gapMs)
  return math.ceil(turn - now)
end)
