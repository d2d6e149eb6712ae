//! REMOTESHELL, as a script that runs another over `ssh`.

use super::{local, login};
use crate::Result;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::scripts;
use crate::yaml::Map;

pub fn remote_shell(scope: &mut Scope) -> Result<Map> {
    scope.settings.ignore(&["type"]);
    let secrets = login::ssh(scope, &scope.settings.required("datasource")?);
    let mut program = scripts::shell::translate(&scope.settings.required("rawScript")?, scope)?;
    if let Some(environment) = scope.environment() {
        program.text.insert_str(0, &format!("{}\n", environment.script.trim_end()));
    }
    scope.supply("`ssh` on the workers, with the remote host's key among their known hosts");
    let helper = scope.helper("remote-shell.sh", include_str!("remote-shell.sh"));
    let commands = format!("{}bash {helper} remote.sh\n", program.write("remote.sh", scope));
    Ok(Map::of("secrets", secrets).and(local::run(commands, scope)?))
}
