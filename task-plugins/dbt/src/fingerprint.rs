//! A digest of everything that decides what a node builds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::quoting::first_argument;

pub type Digest = [u8; 32];

/// These differ between any two attempts, so they count only where code reads them by name.
const OF_ONE_ATTEMPT: &str = "REMORA_ATTEMPT REMORA_SUBMISSION_KEY REMORA_OUTPUT REMORA_WORKER \
    REMORA_CACHE_DIR REMORA_CONNECTION TRACEPARENT OPENLINEAGE_PARENT_ID";

#[derive(Clone)]
pub struct Fingerprint<'a> {
    hasher: Sha256,
    env: &'a BTreeMap<String, String>,
    /// Whether any text so far calls `env_var`.
    pub reads_env: bool,
}

impl<'a> Fingerprint<'a> {
    /// It begins with dbt's own settings in `env`, such as `DBT_FULL_REFRESH`.
    pub fn new(env: &'a BTreeMap<String, String>) -> Self {
        let mut new = Self { hasher: Sha256::new(), env, reads_env: false };
        new.add_variables(|name| name.starts_with("DBT_"));
        new
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.hasher.update((bytes.len() as u64).to_le_bytes());
        self.hasher.update(bytes);
    }

    /// Adds a text, and the variables that it reads. dbt itself notes only those that are read while
    /// it parses. A name that is computed may be any.
    pub fn add_code(&mut self, code: &str) {
        self.add_bytes(code.as_bytes());
        for rest in code.split("env_var").skip(1) {
            self.reads_env = true;
            match rest.trim_start().strip_prefix('(').and_then(first_argument) {
                Some(read) => self.add_variables(|name| name == read),
                None => self.add_variables(|name| !OF_ONE_ATTEMPT.split(' ').any(|it| it == name)),
            }
        }
    }

    pub fn add_value(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.add_bytes(b"text");
                self.add_code(text);
            }
            Value::Array(items) => {
                self.add_bytes(format!("list {}", items.len()).as_bytes());
                items.iter().for_each(|item| self.add_value(item));
            }
            Value::Object(map) => {
                self.add_bytes(format!("map {}", map.len()).as_bytes());
                for (key, value) in BTreeMap::from_iter(map) {
                    self.add_bytes(key.as_bytes());
                    self.add_value(value);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {
                self.add_bytes(value.to_string().as_bytes());
            }
        }
    }

    pub fn add_file(&mut self, path: &Path) -> io::Result<()> {
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 64 << 10]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(()),
                read => self.hasher.update(&buffer[..read]),
            }
        }
    }

    fn add_variables(&mut self, is_wanted: impl Fn(&str) -> bool) {
        for (name, value) in self.env.iter().filter(|(name, _)| is_wanted(name)) {
            self.add_bytes(format!("{name}={value}").as_bytes());
        }
    }

    pub fn finish(self) -> Digest {
        self.hasher.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_counts_if_the_code_may_read_it() {
        let counts = |code: &str, name: &str| {
            let digest = |value: &str| {
                let env = [(name.to_owned(), value.to_owned())].into();
                let mut fingerprint = Fingerprint::new(&env);
                fingerprint.add_code(code);
                fingerprint.finish()
            };
            digest("1") != digest("2")
        };
        assert!(counts("{{ env_var('DAY') }}", "DAY") && !counts("{{ env_var('DAY') }}", "HOME"));
        assert!(counts("{{ env_var('D' ~ x) }}", "DAY") && counts("{% set e = env_var %}", "DAY"));
        assert!(!counts("{{ env_var(x) }}", "REMORA_ATTEMPT"));
        assert!(counts("{{ env_var('REMORA_ATTEMPT') }}", "REMORA_ATTEMPT"));
        assert!(counts("select 1", "DBT_EMPTY") && !counts("select 1", "DAY"));
    }
}
