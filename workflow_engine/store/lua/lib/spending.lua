-- What a run has spent and reserved. Amounts are tables by unit: outputTokens, costUsd, ...

local function add_to(total, amount, sign)
  for unit, count in pairs(amount or {}) do
    total[unit] = (total[unit] or 0) + sign * count
  end
end

-- Attempts report running totals, so that a report sent twice counts once.
local function record_usage(run, job, usage)
  local more = {}
  for unit, total in pairs(usage or {}) do
    if total >= (job.reported[unit] or 0) then
      more[unit] = total - (job.reported[unit] or 0)
    end
  end
  for _, total in ipairs({ job.reported, job.usage, run.usage, run.charged }) do
    add_to(total, more, 1)
  end
end

-- A request whose answer nobody saw may have been paid for in full, and so is charged in full.
local function end_reservation(run, job, is_accounted_for)
  if job.reserved then
    add_to(run.reserved, job.reserved, -1)
    if not is_accounted_for then
      add_to(run.charged, job.reserved, 1)
    end
    job.reserved, run.reservations = nil, run.reservations - 1
    if run.reservations == 0 then
      run.reserved = {} -- sums of dollars leave dust
    end
    call_next(run, 'reserving')
  end
end
