//! Fetching the files of the resource centre that tasks name.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Api, Fault, Miss, Request};
use super::records::ResourceNode;
use crate::dolphinscheduler::estate::{File, Version};
use crate::dolphinscheduler::export::{Resource, Workflow};
use crate::{Result, with_unix_lines};

/// `remora apply` looks for no workflow in a hidden folder.
const HIDDEN: &str = "files/.data/";
const NAME_LIMIT_BYTES: usize = 240;
/// For the texts that are kept in memory, all together.
const TEXTS_LIMIT_BYTES: usize = 64 << 20;

/// Where a resource is, there and here.
struct Place {
    request: Request,
    /// Below its tenant's root, which is where a task finds it.
    below_root: String,
    /// Tells apart the files that have the same path below different roots.
    root: Option<String>,
}

/// An error says why that file is missing.
pub fn fetch<'a>(
    api: &Api,
    version: Version,
    workflows: impl Iterator<Item = &'a Workflow>,
) -> Result<BTreeMap<Resource, Result<File>>, Fault> {
    let tasks = workflows.flat_map(|workflow| &workflow.tasks);
    let wanted = BTreeSet::from_iter(tasks.flat_map(|task| task.resources()));
    let has_ids = !version.is_at_least(3, 2) && !wanted.is_empty();
    let tree = if has_ids { Some(Tree::read(api)?) } else { None };
    let (mut by_path, mut room) = (BTreeMap::<String, Result<File>>::new(), TEXTS_LIMIT_BYTES);
    let mut files = BTreeMap::new();
    // One at a time: the server copies each to a temporary file, and may give two the same name.
    for resource in wanted {
        let place = tree.as_ref().map_or_else(|| by_name(&resource), |tree| tree.place(&resource));
        let (place, path) = match place.and_then(|place| Ok((path(&place)?, place))) {
            Ok((path, place)) => (place, path),
            Err(why) => {
                files.insert(resource, Err(why));
                continue;
            }
        };
        if !by_path.contains_key(&path) {
            let file = api.download(&place.request)?.map(|download| {
                let is_data = download.text.as_deref().is_some_and(is_plain_data);
                let text = download.text.filter(|text| text.len() <= room);
                room -= text.as_ref().map_or(0, String::len);
                let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
                let is_risky = !is_data && ["yaml", "yml", "json"].contains(&&*extension);
                File {
                    path: if is_risky { path.replacen("files/", HIDDEN, 1) } else { path.clone() },
                    expected_at: place.below_root,
                    source: download.source,
                    text: text.map(|text| with_unix_lines(&text).into()),
                }
            });
            by_path.insert(path.clone(), file);
        }
        files.insert(resource, by_path[&path].clone());
    }
    Ok(files)
}

/// Whether `remora apply` would not take it for a workflow or a connection, if it is YAML or JSON.
fn is_plain_data(text: &str) -> bool {
    !["tasks", "kind", "\\u", "\\x"].iter().any(|word| text.contains(word))
}

/// Below the namespace's folder.
fn path(Place { below_root, root, .. }: &Place) -> Result<String> {
    let path = Vec::from_iter(root.iter().chain([below_root]).map(String::as_str)).join("/");
    let is_fit = |step: &str| {
        !matches!(step, "" | "." | "..")
            && step.len() <= NAME_LIMIT_BYTES
            && !step.contains(|c: char| c.is_control() || c == '\\')
    };
    match path.split('/').all(is_fit) {
        true => Ok(format!("files/{path}")),
        false => Err("its name is no path within a folder".to_owned()),
    }
}

/// From 3.2 on, a name is the whole path in the storage: `BASE/TENANT/resources/PATH`.
fn by_name(resource: &Resource) -> Result<Place> {
    let name = resource.name();
    let unmigrated = || "the task names it as versions before 3.2 did".to_owned();
    let (base, below_root) = name.split_once("/resources/").ok_or_else(unmigrated)?;
    Ok(Place {
        request: Request::to("resources/download").with("fullName", name),
        below_root: below_root.to_owned(),
        root: base.rsplit('/').next().map(str::to_owned),
    })
}

/// The resource centre before 3.2, where a task names a file by its ID.
#[derive(Default)]
struct Tree {
    names: BTreeMap<i64, String>,
    /// The lowest ID of each name.
    ids: BTreeMap<String, i64>,
    refusal: Option<String>,
}

impl Tree {
    fn read(api: &Api) -> Result<Self, Fault> {
        let mut tree = Self::default();
        let request = Request::to("resources/list").with("type", "FILE");
        let mut pending = match api.get::<Option<Vec<ResourceNode>>>(&request) {
            Err(Miss::Forbidden(why)) => return Ok(Self { refusal: Some(why), ..tree }),
            other => other?.unwrap_or_default(),
        };
        while let Some(ResourceNode { id, full_name, children }) = pending.pop() {
            pending.extend(children);
            tree.names.insert(id, full_name.trim_start_matches('/').to_owned());
        }
        tree.ids = tree.names.iter().rev().map(|(id, name)| (name.clone(), *id)).collect();
        Ok(tree)
    }

    fn place(&self, resource: &Resource) -> Result<Place> {
        let by_name = || self.ids.get(resource.name().trim_start_matches('/')).copied();
        let id = Some(resource.id).filter(|id| *id > 0).or_else(by_name).unwrap_or_default();
        let unseen = || {
            self.refusal.clone().unwrap_or("it is gone, or the token does not see it".to_owned())
        };
        let name = self.names.get(&id).ok_or_else(unseen)?;
        Ok(Place {
            request: Request::to(format!("resources/{id}/download")),
            below_root: name.clone(),
            root: (self.ids[name] != id).then(|| id.to_string()),
        })
    }
}
