-- Records what a run's script has done: narration, calls, timers and perhaps its outcome.
-- Notes, calls and timers are numbered, so committing them again adds nothing.
-- Replies with the ledger's length, or with 'fenced' or 'rewound'.

local function record_note(run, note)
  if note.ordinal > run.notes then
    run.notes = note.ordinal
    run.itemsDropped = run.itemsDropped + (note.entry.type == 'dropped' and 1 or 0)
    append(run, note.entry)
  end
end

local function dispatch(run, job)
  count_calls(run, job, 'open', 1)
  redis.call('RPUSH', waiting_key(run.runId, job.queue), job.seq)
end

local function reuse(run, job, worker, result)
  run.head = result.landed and result.landed.commit or run.head
  job.worker, result.reused = worker, true
  call_entry(run, job, 'workflow/agent-start', {})
  call_entry(run, job, 'workflow/agent-end', result)
end

return each_request(function(request)
  local run = edit_run(request.runId)
  local _, script = held_job(request)
  -- An ended run has no job left, but its worker has yet to read the end and announce it.
  if not (script or run and run.endedAt) then
    return 'fenced'
  elseif run.stopReason then
    return run.length
  end
  local seen = request.seen
  if run.agentsStarted < seen.calls or run.notes < seen.notes or not still_holds(run.runId, seen) then
    return 'rewound'
  end
  for _, step in ipairs(request.steps) do
    local landed = step.reused and step.reused.landed
    if landed and redis.call('HEXISTS', run_key(run.runId, 'digests'), step.seq) == 0 then
      if landed.parent ~= run.head then
        return 'rewound' -- a fresh call has landed since these edits were applied
      end
      break
    end
  end

  run.itemsSkipped = seen.itemsSkipped or run.itemsSkipped
  for _, note in ipairs(request.notes) do
    record_note(run, note)
  end
  local dispatched = {} -- Most are sent at once, and so are stored only once.
  for _, step in ipairs(request.steps) do
    if step.type == 'timer' then
      if redis.call('SADD', run_key(run.runId, 'timers'), step.timer) == 1 then
        append(run, step)
      end
    else
      local job = accept(run, step)
      if job and step.reused then
        reuse(run, job, script.worker, step.reused)
      elseif job and step.question then
        job.worker = script.worker
        call_entry(run, job, 'workflow/agent-start', { isQuestion = true })
        open_question(run, job, step.question.timeoutMs)
        if run.asking == 1 then
          queue_post(run, 'waiting')
        end
      elseif job then
        dispatch(run, job)
        dispatched[job.seq] = job
      end
    end
  end

  if not request.outcome then
    admit(run, dispatched)
  end
  for _, job in pairs(dispatched) do
    if job.state == 'waiting' then
      save_job(run, job)
    end
  end
  if request.outcome then
    stop(run, request.outcome)
  end
  return run.length
end)
