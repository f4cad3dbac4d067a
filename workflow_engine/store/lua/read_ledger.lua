-- Replies with the ledger's length and a page of the entries after those seen;
-- or with 'rewound'; or with nothing if there is no such run.

local PAGE_BYTES = 2 * 1024 * 1024
local STRIDE = 16 -- an entry may be many megabytes

return each_request(function(request)
  local key = run_key(request.runId, 'ledger')
  local reply, bytes = { redis.call('XLEN', key) }, 0
  if reply[1] == 0 then
    return
  elseif not still_holds(request.runId, request.seen) then
    return 'rewound'
  end
  for first = request.seen.position + 1, reply[1], STRIDE do
    for _, found in ipairs(redis.call('XRANGE', key, '0-' .. first, '+', 'COUNT', STRIDE)) do
      reply[#reply + 1] = found[2][2]
      bytes = bytes + #found[2][2]
    end
    if bytes >= PAGE_BYTES then
      break
    end
  end
  return reply
end)
