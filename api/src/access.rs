//! Who calls, and whether they may.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use remora_api_types::login;
use remora_core::access::{Caller, Permission, Rights};
use remora_core::id::{DEFAULT_NAMESPACE, WorkflowName};
use remora_core::text::Text;
use remora_core::word;
use remora_core::workflow::check_name;

use crate::error::{Error, Result};
use crate::{Api, concurrency, providers};

/// The API accepts only a token, so another site cannot call it with a browser's cookie.
#[derive(Clone)]
pub enum Credential {
    /// Also what `remora login` has got.
    Token(String),
    SignIn(String),
}

impl Credential {
    pub fn bearer(headers: &HeaderMap) -> Result<Self> {
        let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match header.and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                Ok(Self::Token(token.to_owned()))
            }
            _ => Err(Error::unauthorized("a token is needed")),
        }
    }

    pub fn secret(&self) -> &str {
        let (Self::Token(secret) | Self::SignIn(secret)) = self;
        secret
    }

    /// Looks up the caller. Long work calls this again, so that it ends when the token is revoked.
    pub async fn caller(&self, api: &Api) -> Result<Caller> {
        let caller = self.stored_caller(api).await?;
        if providers::keep_confirmed(api, self, &caller).await? {
            return self.stored_caller(api).await;
        }
        Ok(caller)
    }

    async fn stored_caller(&self, api: &Api) -> Result<Caller> {
        let is_login = self.secret().starts_with(login::SECRET_PREFIX);
        let caller = match self {
            Self::Token(secret) if is_login => {
                api.store.guarded(api.store.sign_ins().command_line_caller(secret)).await
            }
            Self::Token(token) => api.store.guarded(api.store.tokens().caller(token)).await,
            Self::SignIn(secret) => api.store.guarded(api.store.sign_ins().caller(secret)).await,
        };
        let metrics = api.master.metrics();
        metrics.database_errors.inc_by(caller.is_err().into());
        let caller = caller?;
        metrics.refused_tokens.inc_by((caller.is_none() && matches!(self, Self::Token(_))).into());
        match (caller, self) {
            (Some(caller), _) => Ok(caller),
            (None, Self::Token(_)) if is_login => {
                Err(Error::unauthorized("this sign-in has ended"))
            }
            (None, Self::Token(token)) => {
                Err(Error::unauthorized(api.store.guarded(api.store.tokens().refuse(token)).await?))
            }
            (None, Self::SignIn(_)) => Err(Error::unauthorized("you are signed out")),
        }
    }
}

/// Runs before every route of the API, so none can be reached without a valid token.
pub async fn authenticate(
    State(api): State<Api>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let credential = Credential::bearer(request.headers())?;
    let caller = credential.caller(&api).await?;
    admit(&api, credential, caller, request, next).await
}

/// Why a request was refused. The reply does not always say: a page shows it as HTML, and an outsider
/// gets Not Found.
#[derive(Clone, Default)]
struct RefusalNote(Arc<OnceLock<String>>);

impl RefusalNote {
    fn keep(&self, error: Error) -> Error {
        self.0.get_or_init(|| error.failure.message.to_string());
        error
    }
}

/// Serves the request of a known caller, and lists it in the audit trail if it is refused.
pub async fn admit(
    api: &Api,
    credential: Credential,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(credential.clone());
    let (note, method, uri) =
        (RefusalNote::default(), request.method().clone(), request.uri().clone());
    request.extensions_mut().insert(note.clone());
    // A handler's queries would otherwise wait for as long as a silent database takes.
    let response = tokio::select! {
        response = concurrency::serve(api, &credential, &caller, request, next) => response?,
        () = api.store.given_up() => return Err(remora_store::Error::Timeout.into()),
    };
    let reason = match response.status() {
        StatusCode::FORBIDDEN => Some(note.0.get().map_or("it is forbidden", String::as_str)),
        StatusCode::NOT_FOUND => note.0.get().map(String::as_str),
        _ => None,
    };
    if let Some(reason) = reason {
        let message = format!("was refused {method} {}: {reason}", uri.path());
        api.store.audit().refusal(Some(&caller.name), &message).await;
    }
    Ok(response)
}

macro_rules! callers {
    ($($(#[$doc:meta])* $name:ident => $permission:ident, $least_role:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub Authorized);

        impl Deref for $name {
            type Target = Authorized;

            fn deref(&self) -> &Authorized {
                &self.0
            }
        }

        impl FromRequestParts<Api> for $name {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self> {
                let caller: &Caller = parts.extensions.get().expect("`admit` has run");
                let note = parts.extensions.get().cloned().unwrap_or_default();
                Authorized::new(api, caller.clone(), Permission::$permission, note).map(Self)
            }
        }

        impl OperationInput for $name {
            fn operation_input(_: &mut GenContext, operation: &mut Operation) {
                operation.description = Some(concat!("The least role is `", $least_role, "`.").to_owned());
            }
        }
    )*};
}

callers! {
    /// A handler names the caller that it needs in its signature.
    Reader => Read, "viewer";
    Runner => Run, "runner";
    Operator => Operate, "operator";
    Granter => Grant, "admin";
    Administrator => Administer, "admin";
}

/// A caller with any role, or with none.
pub struct Anyone(pub Caller);

impl FromRequestParts<Api> for Anyone {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        Ok(Self(parts.extensions.get().cloned().expect("`admit` has run")))
    }
}

impl OperationInput for Anyone {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        operation.description = Some("It needs no role.".to_owned());
    }
}

/// The namespace of a name that has none: the caller's only one, or else the default one.
pub fn usual_namespace(caller: &Caller) -> String {
    match caller.reach(Permission::Read).as_deref() {
        Some([only]) => only.clone(),
        _ => DEFAULT_NAMESPACE.to_owned(),
    }
}

pub fn check_permission(caller: &Caller, permission: Permission) -> Result<()> {
    if caller.may(permission) {
        return Ok(());
    }
    let (who, rights, role) = (caller.title(), &caller.rights, word(&permission.least_role()));
    let message = match permission {
        _ if *rights == Rights::default() => {
            format!("{who} has no role yet: ask an admin for a grant")
        }
        _ if caller.may_hold_locally(permission) => {
            format!("{who} needs the role {role} for this, but has only: {rights}")
        }
        _ => format!("{who} needs the role {role} everywhere for this, but has only: {rights}"),
    };
    Err(Error::new(StatusCode::FORBIDDEN, message))
}

/// The API, together with a caller who has a permission somewhere. Its checks of a namespace are for
/// that same permission, since the caller may have a lower role there.
#[derive(Clone)]
pub struct Authorized {
    pub api: Api,
    pub caller: Caller,
    permission: Permission,
    reach: Option<Vec<String>>,
    refusal: RefusalNote,
}

impl Deref for Authorized {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Authorized {
    fn new(
        api: &Api,
        caller: Caller,
        permission: Permission,
        refusal: RefusalNote,
    ) -> Result<Self> {
        check_permission(&caller, permission).map_err(|error| refusal.keep(error))?;
        Ok(Self { api: api.clone(), reach: caller.reach(permission), caller, permission, refusal })
    }

    /// The same caller, if they have another permission too.
    pub fn requiring(&self, permission: Permission) -> Result<Self> {
        Self::new(&self.api, self.caller.clone(), permission, self.refusal.clone())
    }

    /// The same caller, for what they may read.
    pub fn reader(&self) -> Reader {
        let permission = Permission::Read;
        Reader(Self { permission, reach: self.caller.reach(permission), ..self.clone() })
    }

    /// The same caller, with their rights of this moment. Long work calls this as it goes.
    pub async fn refreshed(&self, credential: &Credential) -> Result<Self> {
        let caller = credential.caller(self).await?;
        Self::new(&self.api, caller, self.permission, self.refusal.clone())
    }

    /// The namespaces in which the caller has the permission, or `None` for all.
    pub fn reach(&self) -> Option<&[String]> {
        self.reach.as_deref()
    }

    /// A workflow's name as someone has typed it.
    pub fn workflow_named(&self, typed: &str) -> WorkflowName {
        WorkflowName::within(&usual_namespace(&self.caller), typed)
    }

    /// The namespace that a request names, or else the caller's only one, or else the default one.
    pub fn chosen_namespace(&self, named: Option<String>) -> Result<String> {
        let name = named.clone().unwrap_or_else(|| usual_namespace(&self.caller));
        check_name(&name).map_err(|reason| Error::invalid(format!("the namespace: {reason}")))?;
        if named.is_none() && !self.caller.reaches(&name) {
            let own = self.reach().unwrap_or_default().join(", ");
            return Err(Error::invalid(format!("name the namespace, which is one of: {own}")));
        }
        self.check_namespace(&name).map(|()| name)
    }

    /// The namespaces to filter a list by: the one that the request names, or else the caller's.
    pub fn listed_namespaces(&self, named: Option<String>) -> Result<Option<Vec<String>>> {
        match named {
            Some(name) => self.check_namespace(&name).map(|()| Some(vec![name])),
            None => Ok(self.reach.clone()),
        }
    }

    /// A bare name is in the default namespace, which surprises someone who has only others.
    pub fn check_workflow(&self, workflow: &WorkflowName) -> Result<()> {
        let WorkflowName { namespace, name } = workflow;
        match self.reach() {
            Some([own, ..])
                if namespace == DEFAULT_NAMESPACE && !self.caller.reaches(namespace) =>
            {
                let who = self.caller.title();
                Err(self.forbidden(format!(
                    "{who} does not reach the namespace {namespace}; did you mean `{own}/{name}`?"
                )))
            }
            _ => self.check_namespace(namespace),
        }
    }

    /// For a namespace that the request has named. The answer is the same whether or not it exists.
    pub fn check_namespace(&self, name: &str) -> Result<()> {
        if self.caller.may_in(self.permission, name) {
            return Ok(());
        }
        let (who, least) = (self.caller.title(), word(&self.permission.least_role()));
        Err(self.forbidden(match self.caller.rights.role_in(name) {
            None => format!("{who} does not reach the namespace {name}"),
            Some(role) => format!(
                "{who} has the role {} in the namespace {name}, and this takes the role {least}",
                word(&role)
            ),
        }))
    }

    /// For something that was found by its number. An outsider gets `unknown`, the answer to a number
    /// that does not exist, and so learns nothing of it or of its namespace.
    pub fn check_found(&self, namespace: &str, unknown: impl FnOnce() -> Error) -> Result<()> {
        let checked = self.check_namespace(namespace);
        checked.map_err(|error| if self.caller.reaches(namespace) { error } else { unknown() })
    }

    /// A refusal, whose reason goes into the audit trail.
    pub fn forbidden(&self, reason: impl Into<Text>) -> Error {
        self.refusal.keep(Error::new(StatusCode::FORBIDDEN, reason))
    }
}
