-- Spaces a model's requests across the fleet. Replies with 0 for "go", with the milliseconds
-- until the request's turn, or with minus those for which the model is paused.
-- `pauseMs` pauses it, as after a 429.

return each_request(function(request)
  local gate_id = request.gate.id
  local paused_until = time_of(gate_id, 'pause')
  if request.pauseMs then
    return set_time(gate_id, 'pause', math.max(paused_until, now + request.pauseMs)) or 0
  elseif paused_until > now then
    return -math.ceil(paused_until - now)
  elseif request.hasWaited or request.gate.gapMs == 0 then
    return 0
  end
  local turn = math.max(now, time_of(gate_id, 'request'))
  set_time(gate_id, 'request', turn + request.gate.gapMs)
  return math.ceil(turn - now)
end)
