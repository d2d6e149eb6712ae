-- Deletes up to $limit of each of the smaller records that are more than $age old.
with alerts as (
    delete from alerts where id = any(array(
        select id from alerts where at < now() - $age::interval and due_at is null order by id limit $limit
    ))
    returning 1
), silences as (
    delete from silences where id = any(array(select id from silences where ends_at < now() - $age and is_reviewed limit $limit))
    returning 1
), audit as (
    delete from audit where id = any(array(select id from audit where at < now() - $age order by id limit $limit))
    returning 1
), ticks as (
    delete from skipped_ticks
    where ctid = any(array(select ctid from skipped_ticks where last < now() - $age limit $limit))
    returning 1
), backfills as (
    delete from backfills where id = any(array(
        select id from backfills b
        where created_at < now() - $age and not exists (select from runs where backfill = b.id) limit $limit
    ))
    returning 1
), old_cascades as (
    delete from cascades where id = any(array(select id from cascades where coalesce(ended_at, blocked_at) < now() - $age limit 1))
    returning 1
), versions as (
    -- A version is old from the day that the next one took its place.
    delete from versions where ctid = any(array(
        select v.ctid from versions v
        where exists (
                select from versions
                where workflow_id = v.workflow_id and version > v.version and applied_at < now() - $age
            )
            and not exists (select from runs where workflow_id = v.workflow_id and version = v.version)
            and not exists (
                select from runs where workflow_id = v.workflow_id and versions_used <> '{}' and v.version = any(versions_used)
            )
        limit 10
    ))
    returning 1
)
table alerts union all table silences union all table audit union all table ticks union all table backfills union all table old_cascades union all table versions
