-- What a run has spent and reserved. Amounts are tables by unit: outputTokens, costUsd, ...

local function add_to(total, amount, sign)
  for unit, count in pairs(amount or {}) do
    total[unit] = (total[unit] or 0) + sign * count
  end
end

-- Attempts report running totals, so that a report sent twice counts once.
local function record_usage(run, job, usage)
  if not usage then
    return
  end
  local more = {}
  for unit, total in pairs(usage) do
    if total >= (job.reported[unit] or 0) or unit == 'promptCacheSavedUsd' then -- a write lowers that
      more[unit] = total - (job.reported[unit] or 0)
    end
  end
  for _, total in ipairs({ job.reported, job.usage, run.usage, run.charged }) do
    add_to(total, more, 1)
  end
  add_totals(more)
  if run.parentRun then
    add_to(payer_of(run).usage, more, 1)
    add_to(payer_of(run).charged, more, 1)
  end
end

-- A call keeps its reservation between its requests, so that calls which have not begun cannot
-- take the room that it needs to finish. When room is short, those with the most turns get it.

-- Returns the output tokens, of those wanted, that the budget has left beside `reserved`.
local function affordable(run, wanted, reserved)
  local function free(cap, unit)
    return cap - (run.charged[unit] or 0) - (reserved[unit] or 0)
  end
  local tokens = wanted.tokens
  if run.budget then
    tokens = math.min(tokens, free(run.budget, 'outputTokens'))
  end
  if run.maxCost then
    local dollars = free(run.maxCost, 'costUsd') - wanted.inputCost
    tokens = dollars > 0 and math.min(tokens, math.floor(dollars / wanted.tokenCost)) or 0
  end
  return math.max(tokens, 0)
end

-- Returns the tokens reserved, or nothing if the job should wait. It gets fewer than it wants only
-- when no other call could leave more.
local function try_to_reserve(run, job, wanted)
  local payer = payer_of(run)
  local tokens = affordable(payer, wanted, payer.reserved)
  if tokens == wanted.tokens or payer.reservations == 0 then
    job.reserved = { outputTokens = tokens, costUsd = wanted.inputCost + tokens * wanted.tokenCost }
    add_to(payer.reserved, job.reserved, 1)
    payer.reservations = payer.reservations + 1
    return tokens
  end
end

-- Returns the run, the seq and the turns of the call that is first in line for this run's budget.
local function first_reserving(run)
  local owner, seq, turns
  for _, spender in ipairs(spenders_with(run)) do
    local first = redis.call('ZRANGE', run_key(spender.runId, 'reserving'), 0, 0, 'WITHSCORES')
    if first[1] and (not turns or -tonumber(first[2]) > turns) then
      owner, seq, turns = spender, first[1], -tonumber(first[2])
    end
  end
  return owner, seq, turns
end

local function wake_for_budget(run)
  local owner, seq = first_reserving(run)
  local job = seq and get_job(owner, seq)
  if job and try_to_reserve(owner, job, job.wants) then
    wake(owner, job)
    return wake_for_budget(run)
  end
end

-- A request whose answer nobody saw may have been paid for in full, and so is charged in full.
local function end_request(run, job, is_accounted_for)
  if job.isRequesting and not is_accounted_for then
    add_to(run.charged, job.reserved, 1)
    if run.parentRun then
      add_to(payer_of(run).charged, job.reserved, 1)
    end
  end
  job.isRequesting = nil
end

local function end_reservation(run, job)
  if job.reserved then
    end_request(run, job, false)
    local payer = payer_of(run)
    add_to(payer.reserved, job.reserved, -1)
    job.reserved, payer.reservations = nil, payer.reservations - 1
    if payer.reservations == 0 then
      payer.reserved = {} -- sums of dollars leave dust
    end
    when_done[run] = wake_for_budget
  end
end
