with own as not materialized (
    select * from incidents where namespace = $turn.namespace and connection = $turn.connection
), recovered as (
    -- The repair of an old run does not end the incident of a workflow whose newest run has failed.
    select subject from unnest($subjects::text[]) subject
    where case when subject ~ '^[0-9]+\Z' then (
        select state from runs
        where workflow_id = subject::bigint and (state = 'failed' or state = 'succeeded' and only_tasks is null)
            and (parent_run is null or not is_trial_run(id))
        order by date desc, scheduled_at desc, id desc limit 1
    ) end is distinct from 'failed'
), resolved as (
    select key from own where key in (select key from own where subject in (table recovered))
    group by key having bool_and(subject in (table recovered))
), shrunk as (
    delete from incidents
    where namespace = $turn.namespace and connection = $turn.connection and subject in (table recovered)
        and key not in (table resolved)
)
table resolved
