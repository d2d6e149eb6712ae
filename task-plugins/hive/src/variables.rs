//! The server's own variables, such as `${hivevar:day}`.
//!
//! For one that is not set, Spark puts empty text and Hive leaves the reference as it is. An INSERT
//! OVERWRITE then empties its partition, and succeeds.

use std::collections::BTreeSet;

use remora_plugin_sdk::Rejected;
use remora_plugin_sdk::sql::Statement;

/// Refuses a variable that neither `conf` nor an earlier SET gives. A name with a dot may be one of the
/// server's own properties.
pub fn check_all_set<'a>(
    statements: &[Statement],
    conf: impl Iterator<Item = &'a String>,
) -> Result<(), Rejected> {
    let mut set = BTreeSet::from_iter(conf.map(|name| format!("hiveconf:{name}")));
    for statement in statements {
        let text = statement.text();
        if let Some(name) = references(&text).find(|name| !is_set(name, &set)) {
            return Err(Rejected(format!(
                "{}: nothing sets ${{{name}}}. Give the value in `params`, and write its :name with \
                 no quotes",
                statement.place
            )));
        }
        if let Some((name, _)) = text.split_once('=').filter(|_| statement.starts_with("set")) {
            let name = name["set".len()..].trim();
            set.insert(if name.contains(':') { name.into() } else { format!("hiveconf:{name}") });
        }
    }
    Ok(())
}

fn references(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("--"));
    let names = lines.flat_map(|line| line.split("${").skip(1));
    let names = names.filter_map(|rest| Some(rest.split_once('}')?.0));
    names.filter(|name| !name.is_empty() && !name.contains(char::is_whitespace))
}

fn is_set(reference: &str, set: &BTreeSet<String>) -> bool {
    match reference.split_once(':') {
        Some(("hivevar", _)) => set.contains(reference),
        Some(("hiveconf", name)) => name.contains('.') || set.contains(reference),
        // The server's environment and system properties.
        Some(_) => true,
        None => reference.contains('.') || set.contains(&format!("hivevar:{reference}")),
    }
}

#[cfg(test)]
mod tests {
    use remora_plugin_sdk::sql::{Dialect, Params, split};

    use super::*;

    fn check(script: &str) -> Result<(), String> {
        let params = Params::from([("text".into(), "${day}".into())]);
        let statements = split(script, None, Dialect::Spark, &params).unwrap();
        check_all_set(&statements, ["region".to_owned()].iter()).map_err(|it| it.0)
    }

    #[test]
    fn a_variable_that_nothing_sets_is_refused() {
        for script in [
            "insert overwrite table t select * from s where dt = '${day}'",
            "select '${hivevar:region}'",
            "select ${hiveconf:day}; set day=1",
        ] {
            assert!(check(script).unwrap_err().contains("nothing sets ${"), "{script}");
        }
        for script in [
            "SET hivevar:day = 1; select ${day}, ${hivevar:day}",
            "set n=1; select ${hiveconf:n}, '${hiveconf:region}', '${env:HOME}', ${a.b}",
            "select :text\n  -- where dt = '${day}'\nfrom t",
        ] {
            assert_eq!(check(script), Ok(()), "{script}");
        }
    }
}
