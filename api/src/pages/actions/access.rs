//! What can be done to grants, tokens and people.

use remora_core::access::{GranteeKind, Permission, Role};
use remora_core::text::Text;
use remora_core::word;
use serde::Deserialize;

use super::{Field, Form, FormAction, Input, NextPage, Preview, Values, outdated};
use crate::access::Granter;
use crate::pages::show;
use crate::prelude::*;
use crate::v1::idempotency::IdempotentId;
use crate::v1::{grants, own_tokens, tokens};

const KINDS: &[(&str, &str)] = &[("group", "A group"), ("person", "A person")];
const ROLES: &[(&str, &str)] = &[
    ("viewer", "Viewer: sees everything"),
    ("runner", "Runner: also starts and repairs runs"),
    ("operator", "Operator: also applies workflows, and so runs any command"),
    ("admin", "Admin: also gives roles"),
];

#[derive(Deserialize)]
pub struct OnGrant {
    action: Verb,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Set,
    Delete,
}

fn grant_key(values: &Values) -> GrantKey {
    let named = |kind| values.text("name").filter(|_| values.get("kind") == Some(kind));
    let (namespace, everywhere) = (values.text("namespace"), values.get("everywhere").is_some());
    GrantKey { person: named("person"), group: named("group"), namespace, everywhere }
}

async fn grant_in(api: &Granter, values: &Values) -> Result<Option<Grant>> {
    let key = grant_key(values);
    let (to, namespace) = grants::checked_key(api, &key)?;
    Ok(api.store.grants().get(&to, namespace).await?)
}

/// Such as `the group sales has the role runner in shop`.
fn describe(Grant { kind, name, namespace, role, .. }: &Grant) -> String {
    let place = namespace.as_ref().map_or("everywhere".to_owned(), |it| format!("in {it}"));
    format!("the {} {name} has the role {} {place}", word(kind), word(role))
}

impl FormAction for OnGrant {
    type Caller = Granter;

    async fn form(&self, api: Granter, values: &Values) -> Result<Form> {
        let back = "/grants".to_owned();
        let (form, grant) = match self.action {
            Verb::Delete => {
                let grant = grant_in(&api, values).await?;
                let grant = grant.ok_or_else(|| Error::not_found("there is no such grant"))?;
                let explanation = "It stops counting at once, also for sign-ins and for people's own \
                                   tokens. Roles from other grants stay.";
                let key = ["kind", "name", "namespace", "everywhere"]
                    .map(|name| values.field(name, "", Input::Hidden));
                let form = Form::new("Delete a grant".to_owned(), explanation, "Delete", back);
                (form.drastic().with(key), Some(grant))
            }
            Verb::Set => {
                let explanation = "It counts at once. Where several grants apply to someone, the \
                                   highest role counts.";
                let namespace = match api.reach() {
                    Some(own) => {
                        vec![values.field("namespace", "Namespace", Input::Choice(own.into()))]
                    }
                    None => vec![
                        values.field("namespace", "Namespace", Input::Line("text")),
                        values.field(
                            "everywhere",
                            "Or in all namespaces, and for the cluster",
                            Input::Checkbox,
                        ),
                    ],
                };
                let name = values.field("name", "Name", Input::Line("text")).required();
                let form = Form::new("Give a role".to_owned(), explanation, "Save", back)
                    .with([values.field("kind", "To whom", Input::Select(KINDS))])
                    .with([name.hint("As the provider has it. In a group's name, case matters.")])
                    .with(namespace)
                    .with([values.field("role", "Role", Input::Select(ROLES))]);
                // A mistake in the fields shows once the form is sent.
                match grant_in(&api, values).await {
                    Err(error) if error.status != StatusCode::BAD_REQUEST => return Err(error),
                    found => (form, found.ok().flatten()),
                }
            }
        };
        Ok(Form { preview: grant.as_ref().map(as_it_is), ..form })
    }

    async fn submit(&self, api: Granter, values: &Values, _: IdempotentId) -> NextPage {
        let (key, role) = (Query(grant_key(values)), values.parsed::<Role>("role")?);
        let is_unseen =
            |grant: &Grant| Some(grant.role) != role && !as_it_is(grant).was_seen(values);
        if let Some(grant) = grant_in(&api, values).await?.filter(is_unseen) {
            return Err(outdated(&describe(&grant)));
        }
        match self.action {
            Verb::Delete => _ = grants::delete_grant(api, key).await?,
            Verb::Set => {
                let role = role.ok_or_else(|| Error::invalid("choose a role"))?;
                _ = grants::set_grant(api, key, Body(GrantRole { role })).await?;
            }
        }
        Ok(Some("/grants".to_owned()))
    }
}

fn as_it_is(grant: &Grant) -> Preview {
    Preview { heading: "As it is now".to_owned(), items: vec![describe(grant).into()] }
}

#[derive(Deserialize)]
pub struct RevokeToken {
    name: String,
}

impl RevokeToken {
    fn is_own(api: &Reader, values: &Values) -> bool {
        api.caller.as_token_maker().is_ok() && values.get("person") == Some(&api.caller.name)
    }

    async fn token(&self, api: &Reader, values: &Values) -> Result<Token> {
        if !Self::is_own(api, values) {
            api.requiring(Permission::Administer)?;
        }
        let mut tokens = api.store.tokens().list(None).await?.into_iter();
        let token =
            tokens.find(|it| it.name == self.name && it.person.as_deref() == values.get("person"));
        token.ok_or_else(|| Error::not_found(format!("there is no token {}", self.name)))
    }
}

impl FormAction for RevokeToken {
    type Caller = Reader;

    async fn form(&self, api: Reader, values: &Values) -> Result<Form> {
        let token = self.token(&api, values).await?;
        let of = token.person.map(|person| format!(" of {person}")).unwrap_or_default();
        let title = format!("Revoke the token {}{of}", token.name);
        let explanation = "Whatever uses it is refused from now on, and its workers are \
                           disconnected. This cannot be undone.";
        let form = Form::new(title, explanation, "Revoke", "/tokens".to_owned()).drastic();
        let seen = Field::seen("created_at", &token.created_at);
        Ok(form.with([seen, values.field("person", "", Input::Hidden)]))
    }

    async fn submit(&self, api: Reader, values: &Values, _: IdempotentId) -> NextPage {
        if values.parsed("created_at")? != Some(self.token(&api, values).await?.created_at) {
            return Err(outdated("another token has taken this name"));
        }
        let name = Path(self.name.clone());
        if Self::is_own(&api, values) {
            _ = own_tokens::revoke_own_token(api, name).await?;
        } else {
            let api = Administrator(api.requiring(Permission::Administer)?);
            let whose = Query(OfPerson { person: values.text("person") });
            _ = tokens::revoke_token(api, name, whose).await?;
        }
        Ok(Some("/tokens".to_owned()))
    }
}

#[derive(Deserialize)]
pub struct RemovePerson {
    name: String,
}

impl RemovePerson {
    async fn preview(&self, api: &Administrator) -> Result<Preview> {
        let person = api.store.people().named(&self.name).await?;
        let person = person.ok_or_else(|| grants::unknown_person(&self.name))?;
        let mut grants = api.store.grants().list(None).await?;
        grants.retain(|it| it.kind == GranteeKind::Person && it.name == self.name);
        let items = grants.iter().map(describe).chain([show::count(person.tokens, "token")]);
        Ok(Preview {
            heading: "What goes with them".to_owned(),
            items: items.map(Text::from).collect(),
        })
    }
}

impl FormAction for RemovePerson {
    type Caller = Administrator;

    async fn form(&self, api: Administrator, _: &Values) -> Result<Form> {
        let explanation = "They are signed out, and their name is free for another account. While the \
                           provider knows them, they can sign in again, with the roles of their groups.";
        let title = format!("Remove the person {}", self.name);
        let form = Form::new(title, explanation, "Remove", "/people".to_owned()).drastic();
        Ok(Form { preview: Some(self.preview(&api).await?), ..form })
    }

    async fn submit(&self, api: Administrator, values: &Values, _: IdempotentId) -> NextPage {
        if !self.preview(&api).await?.was_seen(values) {
            return Err(outdated("their grants or tokens have changed"));
        }
        _ = grants::remove_person(api, Path(self.name.clone())).await?;
        Ok(Some("/people".to_owned()))
    }
}
