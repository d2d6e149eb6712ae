-- The `Cell` of each of the $tasks in each of the $runs. A task's time is that of all its attempts, or of its waits.
select run_id as run, name as task, state,
    case when own.seconds is not null or facts ? 'waited_ms' or is_waiting then
        coalesce(own.seconds, 0) + coalesce((facts ->> 'waited_ms')::bigint, 0) / 1000.0
        + case when is_waiting then extract(epoch from now() - (facts ->> 'since')::timestamptz) else 0 end
    end as seconds,
    case
        when facts ? 'fan' then (
            -- Only the items that had another attempt are read.
            select count(*) from attempts later, lateral (
                select facts from attempts where run_id = later.run_id and task = later.task and number = later.number - 1 and number > 0 offset 0
            ) earlier
            where later.run_id = t.run_id and later.task > t.name || '[' and later.task < t.name || '\' and later.number > 0 and later.number > 1
                and (earlier.facts -> 'outcome') ?| '{failed, unknown, lost}'
        )
        when facts ? 'awaits' then coalesce((facts ->> 'failures')::bigint, 0)
        else own.failures
    end as failures
from tasks t, lateral (select state = 'waiting' and facts ?| '{fan, awaits}' as is_waiting) waiting, lateral (
    select sum(extract(epoch from
        coalesce(case when a.facts ->> 'outcome' <> 'not_yet' then (a.facts ->> 'ended_at')::timestamptz end, now())
        - coalesce(a.facts #>> '{polling,since}', a.facts ->> 'started_at')::timestamptz
    )) as seconds, count(*) filter (where (a.facts -> 'outcome') ?| '{failed, unknown, lost}') as failures
    from attempts a where run_id = t.run_id and task = t.name and number > 0
) own
where run_id = any($runs) and name = any($tasks)
