//! Adding, changing and deleting a connection, a variable, a secret, a pool or a calendar.

use remora_core::id::DEFAULT_NAMESPACE;
use remora_core::text::Text;
use remora_store::{Expected, ResourceId};
use serde::Deserialize;

use super::resource_fields::Fields;
use super::{Field, Form, FormAction, Input, NextPage, Preview, Values};
use crate::pages::resources::address;
use crate::prelude::*;
use crate::v1::idempotency::IdempotentId;
use crate::v1::resources;

/// What a change does, and when.
fn explanation(kind: ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Connection => {
            "Attempts that start from now on use it. Write a password as `{secret: NAME}`, and a \
             variable as `{{ vars.NAME }}`."
        }
        ResourceKind::Variable => "Runs that are made from now on get this value.",
        ResourceKind::Secret => "It is stored encrypted, and cannot be shown again.",
        ResourceKind::Pool => "Making a pool smaller stops no task that runs.",
        ResourceKind::Calendar => {
            "Each workflow that uses it gets a new version, and its ticks follow the new days."
        }
    }
}

#[derive(Deserialize)]
pub struct NewResource {
    kind: ResourceKind,
}

impl FormAction for NewResource {
    type Caller = Operator;

    async fn form(&self, api: Operator, values: &Values) -> Result<Form> {
        let kind = self.kind;
        let own = api.reach().and_then(<[_]>::first).map_or(DEFAULT_NAMESPACE, String::as_str);
        let form =
            Form::new(format!("Add a {kind}"), explanation(kind), "Add", format!("/{kind}s"));
        let form = form.with([
            values.field_or("namespace", "Namespace", Input::Line("text"), own).required(),
            values.field("name", "Name", Input::Line("text")).required(),
        ]);
        let Some(fields) = Fields::of_new(&api, kind, values.get("type")).await? else {
            let types = resources::catalog(&api).await?.connection_types.into_keys().collect();
            let choice = values.field("chosen_type", "Type", Input::Choice(types)).required();
            return Ok(Form { button: Some("Next".to_owned()), ..form.with([choice]) });
        };
        Ok(form.with([values.field("type", "", Input::Hidden)]).with(fields.show(values)))
    }

    async fn submit(&self, api: Operator, values: &Values, _: IdempotentId) -> NextPage {
        let (kind, namespace) = (self.kind, &api.chosen_namespace(values.text("namespace"))?);
        let name = &values.required("name")?;
        let Some(fields) = Fields::of_new(&api, kind, values.get("type")).await? else {
            let r#type = &values.required("chosen_type")?;
            let given = [("type", r#type), ("namespace", namespace), ("name", name)];
            let query = serde_urlencoded::to_string(given).unwrap_or_default();
            return Ok(Some(format!("/resources/{kind}/new?{query}")));
        };
        let id = ResourceId { kind, namespace, name };
        resources::set(&api, id, &fields.text(name, values), Expected::Nothing).await?;
        Ok(Some(address(id)))
    }
}

#[derive(Deserialize)]
pub struct OnResource {
    kind: ResourceKind,
    namespace: String,
    name: String,
    action: Verb,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Change,
    Delete,
}

impl FormAction for OnResource {
    type Caller = Operator;

    async fn form(&self, api: Operator, values: &Values) -> Result<Form> {
        let ResourceDetail { resource, text, .. } = resources::detail(&api, self.id()).await?;
        let (kind, name, back) = (self.kind, resource.full_name(), address(self.id()));
        let users = Vec::from_iter(resource.used_by.iter().map(ResourceUser::text));
        let users =
            (!users.is_empty()).then(|| Preview { heading: "Used by".into(), items: users });
        let mut form = match self.action {
            Verb::Change => {
                let title = format!("Change the {kind} {name}");
                let fields = Fields::of(&api, &resource).await?.show(values);
                let form = Form::new(title, explanation(kind), "Save", back).with(fields);
                Form { preview: users, ..form }
            }
            Verb::Delete => {
                let title = format!("Delete the {kind} {name}");
                let form = Form::new(title, "This cannot be undone.", "Delete", back).drastic();
                let refusal = "it is in use: change these first, and let their runs end";
                match users {
                    None => form,
                    preview => {
                        Form { preview, refusal: Some(refusal.into()), button: None, ..form }
                    }
                }
            }
        };
        if resource.is_from_file {
            let hint = "It comes from a file, and the next apply of that file undoes this.";
            form.fields.insert(0, values.field("from_file", "", Input::Hidden).hint(hint));
        }
        // The form takes on the new revision, so it must show what that is, whatever else was wrong.
        if values.get("revision").is_some_and(|seen| seen != resource.revision) {
            self.show_other_change(&mut form, &resource, text);
        }
        let revision =
            Field { name: "revision".into(), value: resource.revision, ..Field::default() };
        Ok(form.with([revision]))
    }

    async fn submit(&self, api: Operator, values: &Values, _: IdempotentId) -> NextPage {
        let Self { kind, namespace, name, action } = self;
        let resource = resources::find(&api, self.id()).await?;
        let revision = values.required("revision")?;
        if let Verb::Delete = action {
            let (namespace, revision) = (Some(namespace.clone()), Some(revision));
            let query = Query(DeleteResourceQuery { namespace, revision, force: false });
            resources::delete_resource(api, Path((*kind, name.clone())), query).await?;
            return Ok(Some(format!("/{kind}s")));
        }
        let text = Fields::of(&api, &resource).await?.text(name, values);
        resources::set(&api, self.id(), &text, Expected::Revision(&revision)).await?;
        Ok(Some(address(self.id())))
    }
}

impl OnResource {
    fn id(&self) -> ResourceId<'_> {
        ResourceId { kind: self.kind, namespace: &self.namespace, name: &self.name }
    }

    fn show_other_change(&self, form: &mut Form, resource: &Resource, text: Option<String>) {
        let heading = format!("As {} has left it", resource.set_by.as_deref().unwrap_or("-"));
        let line = |line: &str| Text::from(format!("`{}`", line.replace('`', "'")));
        let items = Vec::from_iter(text.iter().flat_map(|text| text.lines()).map(line));
        form.preview = Some(Preview { heading, items });
        if let Verb::Change = self.action {
            form.choices = vec![("Start again from that", address(self.id()) + "/change", false)];
            (form.button, form.is_drastic) = (Some("Replace it with mine".to_owned()), true);
        }
    }
}
