-- Writes $heads, a JSON list of rows. $runs repeats their IDs for the index.
update runs
set state = new.state, generation = new.generation, parent = new.parent, tally = new.tally, versions_used = new.versions_used,
    suspension = new.suspension, reason = new.reason, outputs = new.outputs,
    queued_at = new.queued_at, started_at = new.started_at, ended_at = new.ended_at,
    late_at = new.late_at, timeout_at = new.timeout_at, revision = $revision,
    has_steps_left = new.tally ?| '{walk, resets}'
from jsonb_populate_recordset(null::runs, $heads) new
where runs.id = new.id and runs.id = any($runs)
