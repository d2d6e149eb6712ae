-- Each tick's own run, or else its newest from a backfill. The dates of `after` count as ticks.
select distinct on (scheduled_at) scheduled_at as first, scheduled_at as last, 1 as count,
    json_build_object('id', id, 'state', state) as run
from (
    (select id, scheduled_at, state, trigger from runs
    where workflow_id = $id and trigger = 'schedule' and scheduled_at < coalesce($before::timestamptz, 'infinity')
    order by scheduled_at desc limit $limit)
    union all
    (select id, scheduled_at, state, trigger from runs
    where workflow_id = $id and trigger = 'after' and scheduled_at < coalesce($before, 'infinity')
    order by date desc limit $limit)
    union all
    (select distinct on (scheduled_at) id, scheduled_at, state, trigger from dated_runs
    where workflow_id = $id and trigger = 'backfill' and scheduled_at < coalesce($before, 'infinity')
    order by scheduled_at desc, id desc limit $limit)
) made
order by scheduled_at desc, trigger = 'backfill'
