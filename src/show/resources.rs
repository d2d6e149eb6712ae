//! How connections, variables, secrets, pools and calendars are printed.

use remora_api_types::{Resource, ResourceDetail, ResourceKind, SlotHolder};

use super::{join, or_dash, printable, time};

/// Begins the comment by which a document that `show` has printed knows what it replaces.
pub const REVISION_LINE: &str = "# revision: ";

pub fn table(kind: ResourceKind, resources: &[Resource]) -> String {
    let own = match kind {
        ResourceKind::Connection => Some("TYPE"),
        ResourceKind::Variable => Some("VALUE"),
        ResourceKind::Pool => Some("SLOTS"),
        ResourceKind::Secret | ResourceKind::Calendar => None,
    };
    let first = kind.to_string().to_uppercase();
    let header =
        [&*first, "NAMESPACE"].into_iter().chain(own).chain(["SET BY", "SET AT", "USED BY"]);
    let rows = resources.iter().map(|it| {
        let own = it.r#type.clone().or(it.value.clone()).or(it.slots.map(|it| it.to_string()));
        let users = join(it.used_by.iter().map(|user| user.text()), ", ");
        let users = match it.user_count - it.used_by.len() {
            0 => or_dash(Some(users).filter(|users| !users.is_empty())),
            more => format!("{users} and {more} more"),
        };
        let rest = [or_dash(it.set_by.as_ref()), or_dash(it.set_at.map(time)), users];
        [it.name.clone(), it.namespace.clone()].into_iter().chain(own).chain(rest)
    });
    super::table(header, rows, &format!("no {kind}s"))
}

/// All but the text is in comments, so a document can be saved, changed and given to `set`.
pub fn describe(ResourceDetail { resource, text, holders }: &ResourceDetail) -> String {
    let mut lines = vec![format!("{REVISION_LINE}{}", resource.revision)];
    if let Some((by, at)) = resource.set_by.as_ref().zip(resource.set_at) {
        lines.push(format!("# set by {} at {}", printable(by), time(at)));
    }
    if resource.is_from_file {
        lines
            .push("# it comes from a file, and the next apply of that file undoes a change".into());
    }
    lines.extend(resource.used_by.iter().map(|user| format!("# used by {}", user.text())));
    lines.extend(resource.used_by.is_empty().then(|| "# nothing uses it".to_owned()));
    lines.extend(holders.iter().map(|SlotHolder { workflow, run, task }| {
        format!("# a slot is held by {task} of run {run} of {workflow}")
    }));
    match text {
        Some(text) => lines.extend(text.lines().map(printable)),
        None if resource.kind == ResourceKind::Secret => {}
        None => lines.push("# only an operator sees its settings".to_owned()),
    }
    lines.join("\n")
}
