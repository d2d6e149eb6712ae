-- The `SlotsHeld` of $workers, counted as `loads` in dispatch_queues.sql counts their processes.
select host as worker, namespace, sum(slots)::bigint as slots
from (
    select host, run_id, count(*) as slots
    from unnest($workers::text[]) wanted (id), lateral (
        select host, run_id from attempts
        where open and host = wanted.id collate "C" and process <> 'ended' and key not in (select unnest($closed_keys::text[]) collate "C")
        offset 0
    ) on_host
    group by host, run_id
) of_runs, lateral (
    select namespace from workflows where id = (select workflow_id from runs where id = run_id) offset 0
) its_workflow
group by host, namespace
