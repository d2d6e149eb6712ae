select distinct on (name) name, state, drained, disk_full, version, heard_at,
    departure is not distinct from 'declared_dead' as declared_dead,
    offer -> 'slots' as slots, offer -> 'labels' as labels, offer -> 'plugins' as plugins,
    coalesce(offer -> 'lacks', jsonb_build_object()) as lacks,
    (select count(*) from attempts where open and host = workers.id and process <> 'ended') as running,
    (select count(*) from attempts where open and host = workers.id and facts #> '{upload,pending}' is not null) as uploading,
    (select count(*) from workers gone join attempts on open and host = gone.id
        where gone.name = workers.name and gone.departure <> 'declared_dead'
            and (process <> 'ended' or facts #> '{upload,pending}' is not null)) as stranded,
    (select count(*) from attempts where watcher = incarnation) as watching,
    (ssh ->> 'user') || '@' || (ssh ->> 'host') || ':' || (ssh ->> 'port') as ssh
from workers
where not is_removed
order by name, registered_at desc
