-- A transition takes a batch of requests, as MessagePack, and gives one reply to each. It reads
-- and writes each run's record once, and publishes the run's new ledger entries as one message.
-- Every transition may be sent twice, since a reply can be lost.

local MAX_MESSAGE_BYTES = 256 * 1024 -- Redis drops a subscriber whose buffer overflows
local MAX_NUMBER = 1e14 -- cjson writes 14 digits
-- Redis raises these at a script's first write, and the whole batch is sent again later.
local WHOLE_BATCH_ERRORS = { OOM = true, MISCONF = true, READONLY = true, NOREPLICAS = true }

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local runs, fresh_entries = {}, {}
local when_done = {} -- argument -> function to call with it, once every request is served

local function get_json(key, field)
  local text = redis.call('HGET', key, field)
  return text and cjson.decode(text)
end

---@param value table
local function set_json(key, field, value)
  redis.call('HSET', key, field, cjson.encode(value))
end

-- Iterates over a hash's fields and values as they were when it began.
local function hash_items(key)
  local flat, i = redis.call('HGETALL', key), -1
  return function()
    i = i + 2
    return flat[i], flat[i + 1]
  end
end

-- The run's record, or false. Changes to it are saved when the batch ends.
---@return Run
local function edit_run(run_id)
  runs[run_id] = runs[run_id] or get_json(run_key(run_id, 'run'), 'record')
  return runs[run_id]
end

-- `fields` is the JSON text of an object.
local function append_text(run, fields)
  local entry = string.format('{"time":%d,"runId":"%s",', now, run.runId) .. string.sub(fields, 2)
  run.length, run.movedAt = run.length + 1, now
  redis.call('XADD', run_key(run.runId, 'ledger'), '0-' .. run.length, 'entry', entry)
  local fresh = fresh_entries[run.runId] or { bytes = 0 }
  fresh_entries[run.runId] = fresh
  fresh[#fresh + 1] = entry
  fresh.bytes = fresh.bytes + #entry
end

local function append(run, entry)
  append_text(run, cjson.encode(entry))
end

local function entry_at(run_id, position)
  local id = '0-' .. position
  local found = redis.call('XRANGE', run_key(run_id, 'ledger'), id, id)[1]
  return found and found[2][2]
end

-- Whether the ledger still holds what a reader last saw. A power failure can take its tail.
local function still_holds(run_id, seen)
  if seen.position == 0 then
    return true
  end
  local entry = entry_at(run_id, seen.position)
  return entry and tonumber(string.match(entry, '^{"time":(%d+)')) == seen.time
end

-- A message is the ledger's length, then its last entries, one a line, unless they are large.
local function publish(run, fresh)
  local message = tostring(run.length)
  if fresh.bytes <= MAX_MESSAGE_BYTES then
    message = message .. '\n' .. table.concat(fresh, '\n')
  end
  redis.call('PUBLISH', run_key(run.runId, 'ledger'), message)
end

-- Redis cannot undo a write, so a number that could not be stored is refused before the first.
local function check_numbers(fields)
  for name, value in pairs(fields) do
    if type(value) == 'table' then
      check_numbers(value)
    elseif type(value) == 'number' and not (math.abs(value) < MAX_NUMBER) then
      error('cannot store ' .. name .. ' = ' .. value, 0)
    end
  end
end

-- Returns what `work` returns, or its error as a reply, so that the rest of the batch goes on.
local function contained(work, argument)
  local succeeded, result = pcall(work, argument)
  if succeeded then
    return result or false
  end
  local message = tostring(type(result) == 'table' and result.err or result)
  if WHOLE_BATCH_ERRORS[string.match(message, '^%u+')] then
    error(redis.error_reply(message))
  end
  redis.log(redis.LOG_WARNING, 'wfe: ' .. message)
  return redis.error_reply('ERR ' .. message)
end

local function save_run(run)
  set_json(run_key(run.runId, 'run'), 'record', run)
  if fresh_entries[run.runId] then
    publish(run, fresh_entries[run.runId])
  end
end

local function each_request(transition)
  local function serve(packed)
    local request = cmsgpack.unpack(packed)
    check_numbers(request)
    return transition(request)
  end
  local replies = {}
  for i, packed in ipairs(ARGV) do
    replies[i] = contained(serve, packed)
  end
  for argument, follow_up in pairs(when_done) do
    contained(follow_up, argument)
  end
  for _, run in pairs(runs) do
    if run then
      save_run(run)
    end
  end
  return replies
end
