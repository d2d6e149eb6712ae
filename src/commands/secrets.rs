//! `remora secret`, and the secrets of commands that have no master to keep them.

use std::io::{self, IsTerminal, Read};

use remora_api_types::{InNamespace, ResourceKind, SecretValue, operations};
use remora_core::secret::{LIMIT_BYTES, as_typed, check_value};

use super::resources::OfKind;
use crate::cli::{self, SecretAction};
use crate::client::Client;
use crate::failure::{Result, cannot};

pub async fn secret(args: cli::Resources<SecretAction>) -> Result<()> {
    let (action, of_kind) = OfKind::new(ResourceKind::Secret, args)?;
    match action {
        SecretAction::Read(action) => of_kind.read(action).await,
        SecretAction::Set(named) => {
            let (_, name) = of_kind.locate(&named.name)?;
            let typed = read_value(name).map_err(cannot("read the value"))?;
            of_kind.set(named, as_typed(&typed).to_owned()).await
        }
        SecretAction::Test(test) => of_kind.test_from_workers(test).await,
        SecretAction::Delete(it) => of_kind.delete(it.named, it.force).await,
    }
}

pub async fn set(
    client: &Client,
    namespace: Option<String>,
    name: &str,
    value: &str,
) -> Result<()> {
    let value = SecretValue { value: value.to_owned() };
    client.send(operations::set_secret(name, &InNamespace { namespace }, &value)).await
}

fn read_value(name: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        eprint!("the value of {name}: ");
        return console::Term::stderr().read_secure_line();
    }
    // Well past the limit, so that a value that is cut off here is refused.
    io::read_to_string(io::stdin().take(4 * LIMIT_BYTES as u64))
}

/// A secret for `run` and `plugin test`. Tasks inherit no `REMORA_*` variable.
pub fn from_environment(name: &str) -> Result<String, String> {
    let variable = format!("REMORA_SECRET_{}", name.to_uppercase().replace('-', "_"));
    let value = std::env::var(&variable)
        .map_err(|_| format!("the secret {name} is needed: put its value in {variable}"))?;
    check_value(&value).map_err(|reason| format!("{variable}: {reason}"))?;
    Ok(value)
}
