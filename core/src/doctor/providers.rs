//! The providers that people sign in through.

use super::{Check, Finding};

const MEANWHILE: &str =
    "Until then, people cannot sign in through it. Tokens and runs are not affected";

/// `fault` is why a master could not discover the provider, or was refused as its client.
pub fn oidc_provider(
    issuer: &str,
    fault: Option<String>,
    gives_refresh_tokens: Option<bool>,
) -> Finding {
    match (fault, gives_refresh_tokens) {
        (Some(fault), _) => Check::SignIn.failed(
            format!("{issuer}: {fault}"),
            format!("check the provider, --oidc-issuer, --oidc-ca, and the client's ID and secret. {MEANWHILE}"),
        ),
        (None, Some(false)) => Check::SignIn.warning(
            format!("{issuer} gave no refresh token at the last sign-in, so sign-ins end after --trust-provider-for"),
            "allow the client refresh tokens and the scope offline_access",
        ),
        (None, _) => Check::SignIn.ok(format!("{issuer} answers, and accepts the client")),
    }
}

/// `fault` is why a master could not connect to one of the directory's servers, bind or search.
pub fn directory_server(url: &str, fault: Option<String>) -> Finding {
    match fault {
        Some(fault) => Check::SignIn.failed(
            format!("{url}: {fault}"),
            format!("check the server, --ldap-ca, the base DNs, and --ldap-bind-dn with its password. {MEANWHILE}"),
        ),
        None => Check::SignIn.ok(format!("{url} answers over TLS, and can be searched")),
    }
}
