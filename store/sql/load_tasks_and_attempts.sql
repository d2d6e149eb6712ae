-- Loads whole runs, single tasks, and open or single attempts with their tasks. `offset 0` makes each lookup use its whole key,
-- however small the table was when the plan was made.
select run_id, facts as task, null::jsonb as attempt from tasks where run_id = any($whole_runs)
union all
select run_id, null, facts from attempts where run_id = any($whole_runs) and open
union all
select a.run_id, (select facts from tasks where run_id = a.run_id and name = a.task), a.facts
from attempts a where run_id = any($runs_with_open_attempts) and open
union all
select t.run_id, t.facts, null
from unnest($task_runs::bigint[], $task_names::text[]) wanted (run_id, name),
    lateral (select * from tasks where run_id = wanted.run_id and name = wanted.name offset 0) t
union all
select a.run_id, (select facts from tasks where run_id = a.run_id and name = a.task), a.facts
from unnest($attempt_runs::bigint[], $attempt_keys::text[]) wanted (run_id, key),
    lateral (select * from attempts where run_id = wanted.run_id and key = wanted.key offset 0) a
