-- A `RunsOfDate` for each of the $workflows that has runs on $date. $whole_days says of each whether all are for one tick.
-- As in run_standing.sql, a newer run replaces an older one, unless people have triggered both with different parameters.
select w.id as workflow_id, summary.*
from unnest($workflows::bigint[], $whole_days::boolean[]) w (id, is_whole_day), lateral (
    with own as (
        select id, state, scheduled_at, trigger = 'manual' as is_manual, params, case
            when trigger = 'workflow' then
                concat_ws(' ', (select workflow_id from runs where id = r.parent_run), parent ->> 'task', scheduled_at)
            when not w.is_whole_day then scheduled_at::text
        end as tick
        from runs r where workflow_id = w.id and date = $date and not is_extra and (started_at is not null or ended_at is null)
    ), ranked as (
        select *, max(id) over of_tick as newest, max(id) filter (where not is_manual) over of_tick as newest_automatic,
            max(id) over (partition by tick, case when is_manual then params end) as newest_alike
        from own window of_tick as (partition by tick)
    ), standing as (
        select id, state, scheduled_at,
            state not in ('failed', 'cancelled') and exists (select from stale_runs where run_id = ranked.id offset 0) as is_stale
        from ranked where id = newest or is_manual and id = newest_alike and id > coalesce(newest_automatic, 0)
    )
    select id as run, state,
        (select json_object_agg(state, count) from (select state, count(*) from standing group by state) states) as counts,
        (select count(*) from standing where is_stale) as stale,
        (select id from standing where is_stale order by scheduled_at, id limit 1) as stale_run
    from standing
    order by case state when 'failed' then 0 when 'queued' then 2 when 'cancelled' then 3 when 'succeeded' then 4 else 1 end,
        not is_stale, id desc
    limit 1
) summary
