//! A project's nodes, from the `manifest.json` that dbt writes when it has parsed them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::fingerprint::{Digest, Fingerprint};

/// The fields that decide what a node does. The others hold times, paths and compiled code.
const DEFINITION: &str = "checksum raw_code config database schema alias identifier relation_name \
    columns constraints description test_metadata given expect overrides arguments returns";

#[derive(Deserialize)]
struct Manifest {
    metadata: Metadata,
    nodes: BTreeMap<String, Value>,
    #[serde(default)]
    sources: BTreeMap<String, Value>,
    #[serde(default)]
    unit_tests: BTreeMap<String, Value>,
    #[serde(default)]
    functions: BTreeMap<String, Value>,
    macros: BTreeMap<String, Macro>,
}

#[derive(Deserialize)]
struct Metadata {
    dbt_version: String,
}

#[derive(Deserialize)]
struct Macro {
    macro_sql: String,
}

pub struct Node {
    /// Its `resource_type`.
    pub kind: String,
    pub materialized: String,
    pub schema: String,
    pub alias: String,
    /// Picks this node alone.
    pub selector: String,
    parents: Vec<String>,
    /// Covers its own definition, its ancestors' and all that the whole project shares.
    pub fingerprint: Digest,
}

pub struct Graph {
    /// By `unique_id`.
    pub nodes: BTreeMap<String, Node>,
    /// Each node after its parents.
    order: Vec<String>,
    /// Whether any code calls `env_var`.
    pub reads_env: bool,
}

impl Graph {
    /// `shared` has what the task and its connection contribute to every node.
    pub fn read(manifest: &Path, project: &Path, mut shared: Fingerprint) -> io::Result<Self> {
        let manifest = serde_json::from_reader(BufReader::new(File::open(manifest)?))?;
        // These hold the defaults of vars, which the manifest lacks.
        let packages = fs::read_dir(project.join("dbt_packages")).into_iter().flatten().flatten();
        let folders = BTreeSet::from_iter(packages.map(|it| it.path()).chain([project.to_owned()]));
        for file in
            folders.iter().flat_map(|it| ["dbt_project.yml", "vars.yml"].map(|name| it.join(name)))
        {
            shared.add_code(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default()));
        }
        Self::of(manifest, project, shared)
    }

    fn of(manifest: Manifest, project: &Path, mut shared: Fingerprint) -> io::Result<Self> {
        let Manifest { metadata, nodes, sources, unit_tests, functions, macros } = manifest;
        shared.add_bytes(metadata.dbt_version.as_bytes());
        // Which macros a node calls is known only as it runs, so all of them count for each.
        for (id, Macro { macro_sql }) in &macros {
            shared.add_bytes(id.as_bytes());
            shared.add_code(macro_sql);
        }
        let mut graph = Self { nodes: BTreeMap::new(), order: Vec::new(), reads_env: false };
        for (id, mut fields) in [nodes, sources, unit_tests, functions].into_iter().flatten() {
            // Tags only choose nodes.
            fields["config"].as_object_mut().map(|config| config.remove("tags"));
            let mut own = shared.clone();
            own.add_bytes(id.as_bytes());
            DEFINITION.split_whitespace().for_each(|name| own.add_value(&fields[name]));
            // dbt makes no checksum of a seed over 1 MiB.
            if fields["checksum"]["name"] == "path" {
                let root = project.join(text(&fields["root_path"]));
                own.add_file(&root.join(text(&fields["original_file_path"])))?;
            }
            graph.reads_env |= own.reads_env;
            graph.nodes.insert(id, Node::new(&fields, own.finish()));
        }
        graph.sort();
        for id in &graph.order {
            let mut whole = shared.clone();
            let lineage = graph.nodes[id].parents.iter().chain([id]);
            lineage
                .filter_map(|it| graph.nodes.get(it))
                .for_each(|it| whole.add_bytes(&it.fingerprint));
            graph.nodes.entry(id.clone()).and_modify(|node| node.fingerprint = whole.finish());
        }
        Ok(graph)
    }

    /// The node and what it reads, also through ephemeral models, as far as each is a table or a
    /// view. A unit test has none: it reads fixtures, and runs before its model is built.
    pub fn relations_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        let (mut read, mut pending) = (BTreeMap::new(), Vec::from_iter(&node.parents));
        while let Some(id) = pending.pop() {
            if let Some(parent) = self.nodes.get(id)
                && read.insert(id, parent).is_none()
                && parent.materialized == "ephemeral"
            {
                pending.extend(&parent.parents);
            }
        }
        let reads_tables = !node.is_unit_test();
        let all = [node].into_iter().chain(read.into_values());
        all.filter(move |it| reads_tables && it.has_relation())
    }

    /// The model of a unit test. `dbt build` runs the test only as a step of that model.
    pub fn tested_model(&self, id: &str) -> Option<&String> {
        self.nodes.get(id).filter(|it| it.is_unit_test())?.parents.first()
    }

    fn sort(&mut self) {
        let mut seen = BTreeSet::new();
        let mut pending: Vec<_> = self.nodes.keys().map(|id| (id, false)).collect();
        while let Some((id, are_parents_placed)) = pending.pop() {
            if are_parents_placed {
                self.order.push(id.clone());
            } else if let Some(node) = self.nodes.get(id).filter(|_| seen.insert(id)) {
                pending.push((id, true));
                pending.extend(node.parents.iter().map(|parent| (parent, false)));
            }
        }
    }

    /// Which of the `selected` nodes must run: those that are not `done`, and all that are
    /// downstream of those, also through nodes that are ephemeral or not selected. A model is not
    /// done until its unit tests are. There are none only if all are done, and none is safe to repeat.
    pub fn remaining(
        &self,
        selected: &BTreeSet<String>,
        done: &BTreeSet<String>,
    ) -> BTreeSet<String> {
        let untested: BTreeSet<&String> =
            selected.difference(done).filter_map(|id| self.tested_model(id)).collect();
        let mut affected = BTreeSet::new();
        for id in &self.order {
            let is_due = selected.contains(id) && (!done.contains(id) || untested.contains(id));
            if is_due || self.nodes[id].parents.iter().any(|parent| affected.contains(parent)) {
                affected.insert(id.clone());
            }
        }
        let mut remaining = &affected & selected;
        // Then a hook has failed, or dbt was killed at its end. With no node, dbt runs no hook.
        if remaining.is_empty() {
            remaining.extend(self.safest_to_repeat(selected).cloned());
        }
        remaining
    }

    /// An incremental model may add its rows again, and replacing a table drops the views on it.
    fn safest_to_repeat(&self, selected: &BTreeSet<String>) -> Option<&String> {
        let builders = self.nodes.values().filter(|it| !it.is_test());
        let read: BTreeSet<&String> = builders.flat_map(|it| &it.parents).collect();
        let candidates = self.order.iter().rev().filter(|id| selected.contains(*id));
        let ranked = candidates.filter_map(|id| {
            let node = &self.nodes[id];
            match (&*node.kind, &*node.materialized) {
                ("test", _) => Some((0, id)),
                ("seed", _) | ("model", "table" | "view") if !read.contains(id) => Some((1, id)),
                _ => None,
            }
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, id)| id)
    }
}

impl Node {
    fn new(fields: &Value, fingerprint: Digest) -> Self {
        let texts = |list: &Value| Vec::from_iter(list.as_array().into_iter().flatten().map(text));
        let file = PathBuf::from(text(&fields["original_file_path"]));
        let file = file.file_name().unwrap_or_default().to_string_lossy();
        // A name alone would also pick what is in a folder of that name.
        let selector =
            format!("fqn:{},file:{}", pattern(&texts(&fields["fqn"]).join(".")), pattern(&file));
        let mut parents = texts(&fields["depends_on"]["nodes"]);
        parents.sort();
        Self {
            kind: text(&fields["resource_type"]),
            materialized: text(&fields["config"]["materialized"]),
            schema: text(&fields["schema"]),
            alias: text(&fields["alias"]),
            selector,
            parents,
            fingerprint,
        }
    }

    pub fn is_test(&self) -> bool {
        matches!(&*self.kind, "test" | "unit_test")
    }

    fn is_unit_test(&self) -> bool {
        self.kind == "unit_test"
    }

    pub fn has_relation(&self) -> bool {
        matches!(&*self.kind, "model" | "seed" | "snapshot") && self.materialized != "ephemeral"
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// dbt's selectors have no quoting, so a wildcard stands for each character that means something.
fn pattern(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "?")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `a` → `b` → `c`, a test `t` on `a`, and `z` alone.
    fn graph(project: &Path, edit: impl FnOnce(&mut Value)) -> Graph {
        let node = |kind: &str, parents: &[&str]| json!({"resource_type": kind, "depends_on": {"nodes": parents}, "config": {}});
        let mut manifest = json!({
            "metadata": {"dbt_version": "1.11.0"},
            "macros": {"m": {"macro_sql": "one"}},
            "sources": {"s": node("source", &[])},
            "nodes": {
                "a": node("model", &["s"]), "b": node("model", &["a"]), "c": node("model", &["b"]),
                "t": node("test", &["a"]), "z": node("seed", &[]),
            },
        });
        edit(&mut manifest);
        let env = BTreeMap::new();
        Graph::of(serde_json::from_value(manifest).unwrap(), project, Fingerprint::new(&env))
            .unwrap()
    }

    #[test]
    fn a_change_reaches_what_is_downstream_of_it() {
        let changed = |pointer: &str, field: &str| {
            let before = graph(Path::new(""), |_| {});
            let after =
                graph(Path::new(""), |it| it.pointer_mut(pointer).unwrap()[field] = "new".into());
            let differs =
                |id: &&String| before.nodes[*id].fingerprint != after.nodes[*id].fingerprint;
            before.nodes.keys().filter(differs).cloned().collect::<String>()
        };
        assert_eq!(changed("/nodes/b", "raw_code"), "bc");
        assert_eq!(changed("/nodes/b/config", "post-hook"), "bc");
        assert_eq!(changed("/sources/s", "identifier"), "abcst");
        assert_eq!(changed("/macros/m", "macro_sql"), "abcstz");
        assert_eq!(changed("/nodes/a", "created_at") + &changed("/nodes/a/config", "tags"), "");
    }

    #[test]
    fn a_large_seed_counts_by_its_contents() {
        let project = tempfile::tempdir().unwrap();
        let fingerprint = |rows: &str| {
            fs::write(project.path().join("z.csv"), rows).unwrap();
            let seed = json!({"checksum": {"name": "path"}, "original_file_path": "z.csv"});
            graph(project.path(), |it| it["nodes"]["z"] = seed).nodes["z"].fingerprint
        };
        assert_ne!(fingerprint("1"), fingerprint("2"));
    }

    #[test]
    fn what_is_downstream_of_a_node_that_runs_again_runs_too() {
        let graph = graph(Path::new(""), |_| {});
        let remaining = |selected: &str, done: &str| remaining_in(&graph, selected, done);
        assert_eq!(remaining("abctz", "atz"), "bc");
        assert_eq!(remaining("actz", "ctz"), "act");
        assert_eq!(remaining("abctz", "abctz"), "t");
        assert_eq!(remaining("ab", "ab"), "");
    }

    fn remaining_in(graph: &Graph, selected: &str, done: &str) -> String {
        let [selected, done] = [selected, done].map(|it| it.chars().map(String::from).collect());
        String::from_iter(graph.remaining(&selected, &done))
    }

    #[test]
    fn a_unit_test_is_built_only_with_its_model() {
        let unit = json!({"u": {"resource_type": "unit_test", "depends_on": {"nodes": ["b"]}}});
        let graph = graph(Path::new(""), |it| it["unit_tests"] = unit);
        assert_eq!(graph.relations_of(&graph.nodes["u"]).count(), 0);
        assert_eq!(remaining_in(&graph, "abcu", "abu"), "c");
        assert_eq!(remaining_in(&graph, "abcu", "abc"), "bcu");
        assert_eq!(remaining_in(&graph, "abu", "abu"), "");
        // `dbt test` selects no model.
        assert_eq!(remaining_in(&graph, "tu", "t"), "u");
    }

    #[test]
    fn hooks_are_repeated_with_a_table_that_nothing_reads_and_never_with_an_incremental_model() {
        for (table, incremental) in [("c", "z"), ("z", "c")] {
            let graph = graph(Path::new(""), |it| {
                it["nodes"]["z"]["resource_type"] = "model".into();
                for (id, kind) in [("a", "table"), (table, "table"), (incremental, "incremental")] {
                    it["nodes"][id]["config"]["materialized"] = kind.into();
                }
            });
            assert_eq!(remaining_in(&graph, "abcz", "abcz"), table);
            assert_eq!(remaining_in(&graph, incremental, incremental), "");
        }
    }

    #[test]
    fn a_model_reads_the_tables_behind_an_ephemeral_one() {
        let graph = graph(Path::new(""), |it| {
            it["nodes"]["b"]["config"]["materialized"] = "ephemeral".into();
            ["a", "b", "c"].into_iter().for_each(|id| it["nodes"][id]["alias"] = id.into());
        });
        let read: String = graph.relations_of(&graph.nodes["c"]).map(|it| &*it.alias).collect();
        assert_eq!(read, "ca");
    }

    #[test]
    fn a_folders_name_cannot_split_a_selector() {
        let fields =
            json!({"fqn": ["shop", "a b,c", "x"], "original_file_path": "models/a b,c/x.sql"});
        assert_eq!(Node::new(&fields, [0; 32]).selector, "fqn:shop.a?b?c.x,file:x.sql");
    }
}
