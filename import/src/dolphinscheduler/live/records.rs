//! What the API lists beside workflows, as far as it matters here. No type has a field for a password.

use serde::Deserialize;
use serde_json::Value;

use crate::dolphinscheduler::export::Code;

#[derive(Deserialize)]
pub struct Project {
    pub code: Code,
    pub name: String,
}

#[derive(Deserialize)]
pub struct Listed {
    pub code: Code,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub id: i64,
    pub user_name: String,
    pub user_type: String,
    pub tenant_code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataSource {
    pub id: i64,
    pub name: String,
    pub r#type: String,
    #[serde(default)]
    pub note: String,
    /// A string of JSON. Its `password` is masked, but its other values may hold one.
    #[serde(default)]
    pub connection_params: Value,
}

#[derive(Deserialize)]
pub struct Environment {
    pub code: Code,
    pub name: String,
    #[serde(default)]
    pub config: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectParameter {
    pub param_name: String,
    #[serde(default)]
    pub param_value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskGroup {
    pub id: i64,
    pub name: String,
    pub group_size: i64,
    /// 1 and 0 at first, and later YES and NO.
    #[serde(default)]
    pub status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AlertGroup {
    pub id: i64,
    /// Separated by commas.
    #[serde(default)]
    pub alert_instance_ids: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AlertInstance {
    pub id: i64,
    pub instance_name: String,
    #[serde(default)]
    pub alert_plugin_name: String,
    /// In 3.2: the outcomes that it passes on. Other versions have that among its settings.
    #[serde(default)]
    pub warning_type: String,
    /// A string of JSON, with the fields of its form. Passwords are in the clear.
    #[serde(default)]
    pub plugin_instance_params: Value,
}

/// A file or a folder of the resource centre, before 3.2.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceNode {
    pub id: i64,
    pub full_name: String,
    #[serde(default)]
    pub children: Vec<ResourceNode>,
}
