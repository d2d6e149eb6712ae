-- A sub-workflow is paused with its parent, which `runs.parent` and `runs.suspension` now record. An
-- older master would erase that, and leave the sub-workflow paused after its parent's resume.

-- Stored forms: f2de2800b0b984ae
