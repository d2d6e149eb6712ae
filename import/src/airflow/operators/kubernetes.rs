//! `KubernetesPodOperator`.

use super::plugin;
use crate::Result;
use crate::airflow::scope::Scope;
use crate::airflow::value::Value;
use crate::airflow::{connections, template};
use crate::text::Text;
use crate::yaml::{Map, Node};

/// They say how Airflow names, watches and removes the pod.
const OF_THE_WATCHER: [&str; 22] = [
    "base_container_status_polling_interval",
    "container_logs",
    "container_name_log_prefix_enabled",
    "deferrable",
    "durable",
    "get_logs",
    "init_container_logs",
    "is_delete_operator_pod",
    "log_events_on_failure",
    "log_events_on_startup",
    "log_pod_spec_on_failure",
    "logging_interval",
    "name",
    "on_finish_action",
    "poll_interval",
    "random_name_suffix",
    "reattach_on_restart",
    "schedule_timeout_seconds",
    "startup_check_interval_seconds",
    "startup_timeout_seconds",
    "base_container_name",
    "on_kill_action",
];

/// Arguments, and the fields that they are in a pod's `spec` and in its container.
const OF_THE_POD: [(&str, &str); 19] = [
    ("active_deadline_seconds", "activeDeadlineSeconds"),
    ("affinity", "affinity"),
    ("automount_service_account_token", "automountServiceAccountToken"),
    ("dns_config", "dnsConfig"),
    ("dnspolicy", "dnsPolicy"),
    ("host_aliases", "hostAliases"),
    ("hostname", "hostname"),
    ("hostnetwork", "hostNetwork"),
    ("image_pull_secrets", "imagePullSecrets"),
    ("init_containers", "initContainers"),
    ("node_selector", "nodeSelector"),
    ("priority_class_name", "priorityClassName"),
    ("runtime_class_name", "runtimeClassName"),
    ("schedulername", "schedulerName"),
    ("security_context", "securityContext"),
    ("subdomain", "subdomain"),
    ("termination_grace_period", "terminationGracePeriodSeconds"),
    ("tolerations", "tolerations"),
    ("volumes", "volumes"),
];
const OF_THE_CONTAINER: [(&str, &str); 4] = [
    ("container_security_context", "securityContext"),
    ("image_pull_policy", "imagePullPolicy"),
    ("ports", "ports"),
    ("volume_mounts", "volumeMounts"),
];

pub fn pod(scope: &mut Scope) -> Result<Map> {
    if scope.estate.airflow.has_pod_hook {
        return Err("a `pod_mutation_hook` changes its pod".to_owned());
    }
    scope.ignore(&OF_THE_WATCHER);
    let (command, args) = (scope.texts("cmds")?, scope.texts("arguments")?);
    let (mut env, mut from_others, mut from_wholes) = (Map::default(), Vec::new(), Vec::new());
    if matches!(scope.task.get("env_vars"), Some(Value::Map(_))) {
        env = scope.map("env_vars")?;
    }
    let lists = [
        scope.take("env_vars").filter(|_| env.is_empty()),
        scope.take("secrets"),
        scope.take("env_from"),
    ];
    for entry in lists.into_iter().flatten().flat_map(Value::items) {
        let Value::Map(fields) = entry else {
            return Err("its variables or secrets are in a form that is not known".to_owned());
        };
        let name = fields
            .get("name")
            .map(|it| it.text().ok_or("the name of one of its variables varies"))
            .transpose()?;
        match (name, fields.get("value")) {
            (Some(name), Some(value)) => env.set(name, template::fill(value, scope)?.to_text()?),
            (Some(_), None) => from_others.push(data(entry)?),
            (None, _) => from_wholes.push(data(entry)?),
        }
    }
    // Kubernetes fills in `$(NAME)`, and Remora keeps it from that.
    let values = env.keys().filter_map(|key| {
        if let Some(Node::Text(text)) = env.get(key) { Some(text.clone()) } else { None }
    });
    if command
        .iter()
        .chain(&args)
        .map(Text::to_template)
        .chain(values)
        .any(|it| it.contains("$(") || it.contains("$$"))
    {
        return Err("it has `$(` or `$$`, which Kubernetes would fill in".to_owned());
    }
    let container =
        fields(scope, &OF_THE_CONTAINER)?.with("env", from_others).with("envFrom", from_wholes);
    let container = (!container.is_empty()).then(|| vec![Map::of("name", "base").and(container)]);
    let metadata =
        Map::of("labels", scope.map("labels")?).with("annotations", scope.map("annotations")?);
    let spec = fields(scope, &OF_THE_POD)?.with_some("containers", container);
    let settings = Map::of("connection", connections::kubernetes(scope)?)
        .with_some("namespace", scope.text("namespace")?)
        .with("image", scope.text("image")?.ok_or("it has no image")?)
        .with("command", command)
        .with("args", args)
        .with("env", env)
        .with_some("resources", scope.take("container_resources").map(data).transpose()?)
        .with_some("service_account", scope.text("service_account_name")?)
        .with("pod_template", Map::of("metadata", metadata).with("spec", spec));
    Ok(plugin("kubernetes", settings))
}

fn fields(scope: &mut Scope, names: &[(&'static str, &str)]) -> Result<Map> {
    let given = names.iter().filter_map(|(name, field)| Some((field, scope.take(name)?)));
    given.map(|(field, value)| Ok((field, data(value)?))).collect()
}

fn data(value: &Value) -> Result<Node> {
    value.to_node(&mut |leaf| {
        let text =
            leaf.text().ok_or("its pod has a template or an object where Remora takes plain data");
        Ok(Text::literal(text?).into())
    })
}
