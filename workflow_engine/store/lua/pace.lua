-- Spaces a model's requests across the fleet. Replies with 0 for "go", with the milliseconds
-- until the request's turn, or with minus those for which the model is paused.
-- `pauseMs` pauses it, as after a 429.

return each_request(function(request)
  local model = request.gate.model
  local paused_until = time_of(model, 'pause')
  if request.pauseMs then
    return set_time(model, 'pause', math.max(paused_until, now + request.pauseMs)) or 0
  elseif paused_until > now then
    return -math.ceil(paused_until - now)
  elseif request.hasWaited or request.gate.gapMs == 0 then
    return 0
  end
  local turn = math.max(now, time_of(model, 'request'))
  set_time(model, 'request', turn + request.gate.gapMs)
  return math.ceil(turn - now)
end)
