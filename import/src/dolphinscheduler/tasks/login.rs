//! Data sources for programs that connect by themselves, as DataX, Sqoop and `ssh` do.

use crate::dolphinscheduler::scope::Scope;
use crate::text::{Text, member};
use crate::yaml::Map;

/// Gives the task the variables `PREFIX_URL` and `PREFIX_USER`. Returns its `secrets`, which have
/// `PREFIX_PASSWORD`.
pub fn jdbc(scope: &mut Scope, prefix: &str, id: &str) -> Map {
    let (url, user, secret) = match scope.data_source_details(id) {
        Some(source) => {
            (Text::literal(&source.jdbc_url), Text::literal(&source.user), source.secret.clone())
        }
        None => (
            variable(scope, id, "url"),
            variable(scope, id, "user"),
            Some(secret(scope, id, "password")),
        ),
    };
    scope.variables.extend([(format!("{prefix}_URL"), url), (format!("{prefix}_USER"), user)]);
    Map::default().with_some(&format!("{prefix}_PASSWORD"), secret)
}

/// Gives the task the variable `SSH_URL`. Returns its `secrets`, which have `SSH_KEY` or `SSH_PASSWORD`.
pub fn ssh(scope: &mut Scope, id: &str) -> Map {
    let (url, secret) = match scope.data_source_details(id) {
        Some(it) => {
            let url = format!("ssh://{}@{}:{}", it.user, it.host, it.port.unwrap_or(22));
            (Text::literal(url), it.secret.clone())
        }
        None => {
            scope.supply(format!("`datasource-{id}-url` has the form `ssh://USER@HOST:PORT`"));
            (variable(scope, id, "url"), Some(secret(scope, id, "key")))
        }
    };
    scope.variables.push(("SSH_URL".to_owned(), url));
    let is_key = secret.as_ref().is_some_and(|it| it.ends_with("-key"));
    Map::default().with_some(if is_key { "SSH_KEY" } else { "SSH_PASSWORD" }, secret)
}

/// An export has only the ID of a data source.
fn variable(scope: &mut Scope, id: &str, part: &str) -> Text {
    let name = format!("datasource-{id}-{part}");
    scope.supply(format!("the variable `{name}`, from the data source with the ID {id}"));
    Text::expression(member("vars", &name))
}

fn secret(scope: &mut Scope, id: &str, part: &str) -> String {
    let name = format!("datasource-{id}-{part}");
    scope.supply(format!("the secret `{name}`, from the data source with the ID {id}"));
    name
}
