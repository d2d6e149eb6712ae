//! Names that Remora takes, made from names that other schedulers do.

use std::collections::{BTreeMap, BTreeSet};

use remora_core::workflow::check_name;

/// Leaves room for a suffix within a name's limit, and within that of a file's name.
const LONGEST_BYTES: usize = 100;

/// Gives out names that differ in more than case, as file names and variables must.
#[derive(Default)]
pub struct Names {
    taken: BTreeSet<String>,
    /// The last number that was put after each name.
    numbers: BTreeMap<String, usize>,
}

impl Names {
    /// Keeps letters and digits of any script, and has `-` for the rest.
    pub fn claim(&mut self, wanted: &str) -> String {
        let is_allowed = |c: char| check_name(c.encode_utf8(&mut [0; 4])).is_ok();
        self.unique(&words(wanted, is_allowed, "-"), "-")
    }

    /// A name for the shell, Python and SQL alike.
    pub fn claim_variable(&mut self, wanted: &str) -> String {
        self.unique(&words(wanted, |c| c.is_ascii_alphanumeric(), "_"), "_")
    }

    /// Takes a name that was given earlier, as it is.
    pub fn keep(&mut self, name: &str) -> String {
        self.unique(name, "-")
    }

    fn unique(&mut self, name: &str, joint: &str) -> String {
        let mut candidate = name.to_owned();
        while !self.taken.insert(candidate.to_uppercase().replace('-', "_")) {
            let number = self.numbers.entry(name.to_owned()).or_insert(1);
            *number += 1;
            candidate = format!("{name}{joint}{number}");
        }
        candidate
    }
}

fn words(text: &str, is_allowed: impl Fn(char) -> bool, joint: &str) -> String {
    // What an emoji leaves behind, such as a zero-width joiner, could be neither seen nor typed.
    let is_invisible = |c: char| !c.is_alphanumeric() && !c.is_ascii();
    let words = text.split(|c| !is_allowed(c)).map(|word| word.trim_start_matches(is_invisible));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join(joint);
    // On a command line, a name that starts with `-` would be a flag.
    match name[..name.floor_char_boundary(LONGEST_BYTES)].trim_start_matches('-') {
        "" => "unnamed".to_owned(),
        name => name.to_owned(),
    }
}
