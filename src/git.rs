//! Whether a workflow file is kept in git, so that the editor can say where to change it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use remora_api_types::{GitOrigin, SourceFile};

struct Repository {
    remote: Option<String>,
    commit: Option<String>,
    /// `None` where git cannot be asked, as in a CI image that has only the checkout.
    tracked: Option<BTreeSet<String>>,
}

/// Gives each file that git tracks its `git`.
pub fn mark(files: &mut [SourceFile]) {
    let mut repositories: HashMap<PathBuf, Repository> = HashMap::new();
    for file in files {
        let Ok(path) = Path::new(&file.path).canonicalize() else { continue };
        let Some(root) = path.ancestors().find(|it| it.join(".git").exists()) else { continue };
        let Some(path) = path.strip_prefix(root).ok().and_then(Path::to_str) else { continue };
        let Repository { remote, commit, tracked } =
            repositories.entry(root.to_owned()).or_insert_with(|| Repository::at(root));
        file.git = tracked.as_ref().is_none_or(|it| it.contains(path)).then(|| GitOrigin {
            repository: remote.clone(),
            path: path.to_owned(),
            commit: commit.clone(),
        });
    }
}

impl Repository {
    fn at(root: &Path) -> Self {
        let ask = |arguments: &[&str]| {
            let mut git = Command::new("git");
            // A repository's own settings could name a program for git to start.
            git.args(["-c", "core.fsmonitor=false"]).args(arguments).current_dir(root);
            let output = git.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
            Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
        };
        Self {
            remote: ask(&["config", "remote.origin.url"]).map(|url| without_credentials(&url)),
            commit: ask(&["rev-parse", "HEAD"]),
            tracked: ask(&["ls-files", "-z"]).map(|it| it.split('\0').map(str::to_owned).collect()),
        }
    }
}

/// CI systems put their token into the address.
fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let rest = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}{}", rest.split(['?', '#']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_recorded_without_its_credentials() {
        for (url, recorded) in [
            ("https://ci:t0/k@en@git.example/a/b.git", "https://git.example/a/b.git"),
            ("https://git.example/a/b?private_token=t0ken", "https://git.example/a/b"),
            ("git@git.example:a/b.git", "git.example:a/b.git"),
            ("/srv/git/b", "/srv/git/b"),
        ] {
            assert_eq!(without_credentials(url), recorded);
        }
    }
}
