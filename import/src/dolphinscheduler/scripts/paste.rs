//! Values that must be part of a program's text, as `3` must in bash's `{1..3}`.
//!
//! A constant is pasted at the import. Any other value is pasted when the task runs, by a script
//! that takes only a plain word or the workflow file's own default. So whoever starts a run, and
//! whatever an earlier task prints, can still add no code.

use std::collections::BTreeSet;

use crate::Result;
use crate::dolphinscheduler::parameters::Value;
use crate::dolphinscheduler::placeholder::parts;
use crate::dolphinscheduler::scope::Scope;
use crate::text::with_input;

#[derive(Default)]
pub struct Program {
    pub text: String,
    /// The variables that are to be pasted into it.
    pub pasted: BTreeSet<String>,
}

impl Program {
    /// Returns what stands for the value in the text.
    pub fn paste(&mut self, name: &str, value: Value, scope: &mut Scope) -> Result<String> {
        if let Some(constant) = value.text.constant() {
            return Ok(constant.to_owned());
        }
        let is_plain = |c: char| c.is_alphanumeric() || "_.,:/%+-".contains(c);
        if !scope.is_fixed(&value)? {
            scope.differs(format!(
                "it fails unless `{name}` is a plain word or its default, since that is pasted in as code"
            ));
        }
        let variable = scope.variable(name, value.text);
        if self.pasted.insert(variable.clone()) && !value.example.chars().all(is_plain) {
            let default = scope.fill(&value.source)?;
            scope.variables.push((format!("{variable}_DEFAULT"), default));
        }
        Ok(format!("@{variable}@"))
    }

    /// Commands that write it to a file.
    pub fn write(&self, file: &str, scope: &mut Scope) -> String {
        if self.pasted.is_empty() {
            return with_input(&format!("cat > {file}"), &self.text);
        }
        let script = scope.helper("paste.sh", include_str!("paste.sh"));
        let names = Vec::from_iter(self.pasted.iter().cloned()).join(" ");
        // An environment's script may have turned `-e` off.
        with_input(&format!("bash {script} {names} > {file}"), &self.text).replacen(
            '\n',
            " || exit\n",
            1,
        )
    }
}

/// DolphinScheduler pasted into comments too, where a value's second line became code.
pub fn note_comment(comment: &str, scope: &mut Scope) {
    for (text, placeholder) in parts(comment) {
        let Some(placeholder) = placeholder else { continue };
        // What a look-up notes is about a value that the task uses.
        let noted = scope.notes.len();
        let value = scope.value(placeholder).ok().flatten();
        scope.notes.truncate(noted);
        if value.is_some_and(|it| it.example.trim_end().contains('\n')) {
            scope.differs(format!(
                "`{text}` stays in its comment, where its later lines ran as code"
            ));
        }
    }
}
