-- Ends the runs $made, which this transaction has just made, as succeeded. $tasks is a list of core's TaskRun.
with ended as (
    update runs set state = 'succeeded', started_at = now(), ended_at = now(), reason = $reason, tally = $tally, revision = 0
    where id = any($made)
    returning id, workflow_id, date
), followed as (
    insert into successes (workflow_id, date, is_backfilling)
    select distinct workflow_id, date, false from ended where $start_followers
)
insert into tasks (run_id, name, facts, state, rank)
select id, facts ->> 'name', facts, 'succeeded', 0 from ended, jsonb_array_elements($tasks) facts
