-- The conditions of a `RunFilter` on `runs r` and `workflows w`, except for its workflow and its backfill.
($state::text is null or r.state = $state)
and ($filter.namespaces::text[] is null or w.namespace = any($filter.namespaces))
and ($filter.owner::text is null or translate(w.owner, $owner.variants, $owner.folded) = $owner.text)
and w.tags @> $filter.tags::text[]
and coalesce(r.ended_at, 'infinity') >= coalesce($filter.since::timestamptz, '-infinity')
and coalesce(r.started_at, r.queued_at) < coalesce($filter.until::timestamptz, 'infinity')
and r.date between coalesce($filter.first_date::date, '-infinity') and coalesce($filter.last_date::date, 'infinity')
