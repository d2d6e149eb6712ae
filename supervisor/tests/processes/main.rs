//! The crate on real processes. This executable also plays the supervisor and the worker.

mod background;
mod cgroup;
mod data_dir;
mod disk;
mod fence;
mod harness;
mod log;
mod remote;
mod reuse;
mod run;
mod sandbox;
mod stop;
mod teardown;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--as-fork-server"] => return remora_supervisor::ForkServer::serve(),
        ["--as-worker", data_dir, prelude, key, script] => {
            harness::worker(Path::new(data_dir), prelude, key, script);
        }
        ["--as-fence", data_dir, name] => {
            let data_dir = remora_supervisor::DataDir::open(Path::new(data_dir)).unwrap();
            let folder = data_dir.folder(name).unwrap();
            drop(data_dir);
            folder.fence().unwrap();
        }
        ["--as-worker-in", cgroup, data_dir, key, script] => {
            cgroup::worker(Path::new(cgroup), Path::new(data_dir), key, script);
        }
        _ => {
            let trials = [
                background::all(),
                cgroup::all(),
                data_dir::all(),
                disk::all(),
                fence::all(),
                log::all(),
                remote::all(),
                reuse::all(),
                run::all(),
                sandbox::all(),
                stop::all(),
                teardown::all(),
            ];
            let mut arguments = Arguments::from_args();
            // The tests mostly wait.
            arguments.test_threads.get_or_insert(4);
            let trials: Vec<Trial> = trials.into_iter().flatten().collect();
            return libtest_mimic::run(&arguments, trials).exit_code();
        }
    }
    ExitCode::SUCCESS
}

/// Lists a module's tests. Those that need something show as ignored without it, and say what.
macro_rules! trials {
    ($($test:ident),*; as root: $($needy:ident),*) => {
        crate::trials![$($test),*; with "root", if rustix::process::geteuid().is_root() => $($needy),*];
    };
    ($($test:ident),* $(; with $need:literal, if $met:expr => $($needy:ident),*)? $(,)?) => {
        pub fn all() -> Vec<libtest_mimic::Trial> {
            let trial = |name: &str, test: fn()| {
                let module = module_path!().trim_start_matches("processes::");
                libtest_mimic::Trial::test(format!("{module}::{name}"), move || {
                    test();
                    Ok(())
                })
            };
            vec![
                $(trial(stringify!($test), $test),)*
                $($(match trial(stringify!($needy), $needy) {
                    trial if $met => trial,
                    trial => trial.with_ignored_flag(true).with_kind(concat!("needs ", $need)),
                },)*)?
            ]
        }
    };
}
use trials;
