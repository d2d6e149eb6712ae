//! Signing in with a name and a password, which an LDAP directory checks.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::Response;
use remora_identity::ldap::{Directory, Password};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep_until};

use super::form::Form;
use super::guard::posted;
use super::{admit_person, audit_refusal, cookies, turn};
use crate::pages::frame::Frame;
use crate::pages::to;
use crate::prelude::*;
use crate::providers::{LDAP, identity};

/// A refusal keeps its turn this long. That slows whoever tries one password on many names, and the
/// time does not tell whether a name exists.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
const LONGEST_FIELD_BYTES: usize = 1024;

pub async fn sign_in(State(api): State<Api>, frame: Frame, request: Request) -> Result<Response> {
    if api.providers.ldap.is_none() {
        return Err(Error::not_found("this master has no --ldap-url"));
    }
    let (parts, body) = request.into_parts();
    let fields = posted(&api, &parts, body).await?;
    let field = |name| fields.get(name).map_or("", String::as_str);
    let (name, next) = (field("name").trim(), to::local(Some(field("next"))));
    // On a task of its own, so that hanging up frees no turn.
    let checking =
        tokio::spawn(check_in_turn(api.clone(), name.to_owned(), field("password").to_owned()));
    match checking.await.map_err(std::io::Error::from)? {
        Ok(secret) => cookies::signed_in(&api, &parts.headers, &secret, next).await,
        Err(error) => {
            let mut form = Form::new(&api, &frame, next);
            form.name = name;
            Ok(form.refusing(error))
        }
    }
}

/// Returns the value for a cookie.
async fn check_in_turn(api: Api, name: String, password: String) -> Result<String> {
    if name.len().max(password.len()) > LONGEST_FIELD_BYTES {
        return Err(Error::invalid(format!(
            "a name or a password may have at most {LONGEST_FIELD_BYTES} bytes"
        )));
    }
    let password =
        Password::new(&password).filter(|_| !name.is_empty() && !name.contains(char::is_control));
    let password = password.ok_or_else(|| Error::invalid("give a name and a password"))?;
    let directory = api.providers.ldap.as_ref().expect("the handler has checked it");
    let _turn = turn(&api.signing_in.password_checks).await?;
    // What was typed may be a password in the wrong field, so only a name from the directory is listed.
    let (began, mut known_as) = (Instant::now(), "an unknown name".to_owned());
    let result = check(&api, directory, &name, &password, &mut known_as).await;
    if let Err(error) = &result {
        audit_refusal(&api, &format!("as {known_as}"), error).await;
        sleep_until(began + REFUSAL_TIME).await;
    }
    result
}

async fn check(
    api: &Api,
    directory: &Directory,
    typed: &str,
    password: &Password,
    known_as: &mut String,
) -> Result<String> {
    let mut connection = directory.connect().await?;
    let entry = connection.find(typed).await?;
    // Tries count against the entry, however its name is spelt. Unknown names are slowed alike, or the
    // pause would tell them apart. They share 65,536 counters, which bounds the table.
    let counted = match &entry {
        Some(entry) => {
            known_as.clone_from(&entry.name);
            entry.subject.clone()
        }
        None => format!("unknown {}", hex::encode(&Sha256::digest(typed.to_lowercase())[..2])),
    };
    let tries = api.store.password_tries();
    if let Some(wait) = api.store.guarded(tries.begin(&counted)).await? {
        let message =
            format!("there have been too many wrong passwords: try again in {} s", wait.as_secs());
        return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message));
    }
    let account = match entry {
        Some(entry) => connection.sign_in(entry, password).await?,
        None => None,
    };
    let account =
        account.ok_or_else(|| Error::unauthorized("the name or the password is wrong"))?;
    api.store.guarded(tries.forget(&counted)).await?;
    admit_person(api, &identity(LDAP, account), typed, true, "the directory").await
}
