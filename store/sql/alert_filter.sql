from alerts a left join workflows w on w.id = a.workflow_id
where a.id < $before and ($namespaces::text[] is null or a.namespace = any($namespaces))
    and ($name::text is null or w.name = $name and w.namespace = $namespace)
    and ($event::text is null or event = $event) and ($delivery::text is null or delivery = $delivery)
