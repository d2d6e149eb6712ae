//! `remora lineage`.

use std::collections::BTreeSet;

use remora_api_types::{Dependency, Lineage, operations};
use remora_core::id::WorkflowName;

use crate::failure::Result;
use crate::{cli, show};

pub async fn lineage(cli::Lineage { workflow, common }: cli::Lineage) -> Result<()> {
    let WorkflowName { namespace, name } = workflow.as_str().into();
    common.send(operations::get_lineage(&namespace, &name), describe).await
}

fn describe(
    Lineage { workflow, needs, needed_by, out_of_reach, is_cut_short }: &Lineage,
) -> String {
    let upstream = tree(workflow, needs, |it| [&it.workflow, &it.needs]);
    let downstream = tree(workflow, needed_by, |it| [&it.needs, &it.workflow]);
    let downstream = match (out_of_reach, needed_by.is_empty()) {
        (0, _) => downstream,
        (count, true) => format!("  {count} in other namespaces"),
        (count, false) => format!("{downstream}\n  {count} more in other namespaces"),
    };
    let more = if *is_cut_short { "\n\nthere are more dependencies than are shown" } else { "" };
    format!("{workflow} needs:\n{upstream}\n\n{workflow} is needed by:\n{downstream}{more}")
}

/// Each workflow's own dependencies are listed once, under its first mention. `ends` gives the end of a
/// dependency that is nearer to `root`, and then the other.
fn tree(root: &str, all: &[Dependency], ends: fn(&Dependency) -> [&String; 2]) -> String {
    let next_to = |name: &str, depth: usize| {
        Vec::from_iter(all.iter().rev().filter(|it| ends(it)[0] == name).map(|it| (it, depth)))
    };
    let (mut lines, mut listed, mut stack) = (Vec::new(), BTreeSet::from([root]), next_to(root, 1));
    while let Some((dependency, depth)) = stack.pop() {
        let name = ends(dependency)[1].as_str();
        let line = format!("{}{name}  ({})", "  ".repeat(depth), dependency.how());
        lines.push(show::printable(&line));
        if listed.insert(name) {
            stack.extend(next_to(name, depth + 1));
        }
    }
    if lines.is_empty() { "  nothing".to_owned() } else { lines.join("\n") }
}
