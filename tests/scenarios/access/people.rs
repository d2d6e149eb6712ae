//! People for the tests that need no provider. `tests/tools/test_access.py` has those who sign in.

use sha2::{Digest, Sha256};

use crate::harness::{Cluster, Outcome};

impl Cluster {
    /// Stores what a sign-in leaves of a person, and returns a token of theirs that limits nothing.
    pub fn person(&self, name: &str, group: &str) -> String {
        self.postgres.query(&format!(
            "insert into people (provider, subject, name, groups) values ('test', '{name}', '{name}', '{{{group}}}')"
        ));
        self.token_of(name, "all", "admin")
    }

    pub fn token_of(&self, person: &str, name: &str, role: &str) -> String {
        let secret = format!("remora_{person}_{name}");
        let hash = hex::encode(Sha256::digest(&secret));
        self.postgres.query(&format!(
            "insert into tokens (name, hash, role, person_id)
             select '{name}', '\\x{hash}', '{role}', id from people where name = '{person}'"
        ));
        secret
    }

    /// Runs a command whose arguments have no spaces.
    pub fn with_token(&self, token: &str, command: &str) -> Outcome {
        Outcome::of(self.command(&[]).args(command.split(' ')).env("REMORA_TOKEN", token))
    }

    /// `grant` is what follows `remora grant set`.
    #[track_caller]
    pub fn grant(&self, grant: &str) {
        self.with_token(&self.admin_token, &format!("grant set {grant}")).ok();
    }
}
