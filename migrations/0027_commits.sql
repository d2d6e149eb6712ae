-- An attempt that has a holder is open, so `attempts_open` finds it, and each new attempt saves an index entry.
drop index attempts_held;

-- A worker's `offer` has `capabilities_of_tries`.
